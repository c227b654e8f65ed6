"""Parses a command line into the simple commands that it is made of."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from harness_plugin_approvals.words import Word

MAX_DEPTH = 8
_PLAIN = {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_HARMLESS_VARIABLE = re.compile(r"\$(?:\?|(?:HOME|PWD|PATH|USER|SHELL|VIRTUAL_ENV)\b)")
_BLANK = re.compile(rb"(?:\\\n)*[ \t](?:[ \t]|\\\n)*")
_SEPARATORS = re.compile(rb"(?:[ \t\n;&|)]|\((?!\s*\))|[{!](?=[ \t\n])|(?<=[ ;\n])\}|(?<=[ \t])\\\n)*")
_DOCUMENT_START = re.compile(rb"""<<(?P<strips>-?)[ \t]*(?P<quote>['"]?)(?P<name>\w+)(?P=quote)(?=[ \t\n])""")
_ODD = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")


@dataclass
class Part:
    """One simple command."""

    words: list[Word] = field(default_factory=list)
    assignments: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    input: str = ""
    """The text of a here-document."""
    has_document: bool = False
    """Whether its input is a here-document or a here-string, which may be empty."""
    joint: str = ""
    """What stands between it and the part before: `|`, `&&` and so on."""
    joins_streams: bool = False
    fed_by: "Part | None" = None
    substituted: "list[Script]" = field(default_factory=list)


@dataclass
class Script:
    """A command line."""

    parts: list[Part] = field(default_factory=list)
    plain: bool = True
    """Whether the parts are all that there is to it: no loop, function or other construct."""
    understood: bool = True
    detaches: bool = False
    """Whether anything in it is put in the background."""


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def parse(text: str, depth: int = 0, scratch: str = "") -> Script:
    """`depth` is how far it is nested in other commands, and `scratch` the value of `$SCRATCH`."""
    if depth > MAX_DEPTH:
        return Script(plain=False, understood=False)
    return _Reader(text.encode(errors="replace"), depth, scratch).read()


class _Reader:
    def __init__(self, source: bytes, depth: int, scratch: str) -> None:
        self._source, self._depth, self._scratch = source, depth, scratch
        self._script = Script()
        self._spans: list[tuple[int, int, Part | None]] = []
        """Every stretch of the source that is accounted for, with its part; a comment has none."""

    def read(self) -> Script:
        root = Parser(_bash()).parse(self._source).root_node
        script = self._script
        script.understood = not root.has_error
        pending = [root]
        while pending:
            pending += reversed(self._visit(pending.pop()))
        script.plain &= self._check_gaps() and script.understood and not _ODD.search(self._source)
        return script

    def _visit(self, node: Node) -> list[Node]:
        """Take in one node, and return those of its children that are still to be looked at."""
        if node.type == "comment":
            self._script.plain &= (
                self._source[max(0, node.start_byte - 1) : node.start_byte] in b" \t\n" and not self._depth
            )
            self._spans.append((node.start_byte, node.end_byte, None))
        elif node.type == "command":
            return self._command(node)
        elif node.type == "test_command" and self._text(node).startswith("[ "):
            self._test(node)
        elif node.type.endswith("_redirect"):
            return self._redirect(node)
        elif node.type in _SUBSTITUTIONS:
            self._script.plain = False
            self._word(node, self._new_part())
        else:
            self._script.plain &= node.type in _PLAIN and not self._text(node, 2).startswith("((")
            return node.named_children
        return []

    def _new_part(self) -> Part:
        self._script.parts.append(Part())
        return self._script.parts[-1]

    def _command(self, node: Node) -> list[Node]:
        part, later, end = self._new_part(), [], node.start_byte
        for child in node.children:
            between = self._source[end : child.start_byte + 1]
            if b"\n" in between.replace(b"\\\n", b""):  # The parser misses the end of a line before a backslash.
                part, self._script.plain = self._new_part(), False
            end = child.end_byte
            if child.type.endswith("_redirect") or child.type in ("subshell", "comment"):
                later.append(child)
            else:
                is_assignment = child.type == "variable_assignment"
                (part.assignments if is_assignment else part.words).append(self._word(child, part))
        return later

    def _test(self, node: Node) -> None:
        """The parser takes `[ -f x ]` for an expression. To the shell it is a command."""
        part = self._new_part()
        self._word(node, part)
        part.words = [Word("test"), *map(Word.read, self._text(node)[1:-1].split(" ")[1:-1])]
        self._script.plain &= self._text(node).endswith(" ]")

    def _redirect(self, node: Node) -> list[Node]:
        part = self._script.parts[-1] if self._script.parts else self._new_part()
        if node.type != "file_redirect":
            children = node.named_children
            bodies = [child for child in children if child.type == "heredoc_body"] or children[-1:]
            part.input, part.has_document = "".join(map(self._text, bodies)).strip("'\""), True
            if node.type == "heredoc_redirect" and self._take_document(node, part):
                return [child for child in children if not child.type.startswith("heredoc_")]
            self._script.plain = False
            return children
        operator = next((child for child in node.children if not child.is_named), node)
        targets = [self._word(child, part) for child in node.children_by_field_name("destination")]
        start = node.children_by_field_name("destination")[0].start_byte if targets else node.end_byte
        self._spans.append((node.start_byte, start, part))
        # Words after the target are arguments to bash, but after `&>`, another command to a POSIX shell.
        shape = re.fullmatch(rb"\d?(<|>>?|>&|&>)[ \t]*", self._source[node.start_byte : start])
        self._script.plain &= len(targets) == 1 and bool(shape)
        part.words += targets[1:]
        if targets and operator.type == ">&" and targets[0].text in ("1", "2"):
            part.joins_streams = True
        elif targets:
            (part.reads if operator.type == "<" else part.writes).append(targets[0])
        return []

    def _take_document(self, node: Node, part: Part) -> bool:
        """Account for a here-document, if it is mere text and the shell would end it where the parser did."""
        if not (start := _DOCUMENT_START.match(self._source, node.start_byte)):
            return False
        line_end = self._source.find(b"\n", start.end())
        last_line = re.compile(b"^" + b"\t*" * len(start["strips"]) + start["name"] + b"$", re.MULTILINE)
        end = last_line.search(self._source, line_end + 1)
        if line_end < 0 or not end or end.end() != node.end_byte:
            return False
        rest_of_line, text = self._source[start.end() : line_end], self._source[line_end + 1 : end.start()]
        if re.search(rb"<<|[\\`#(]", rest_of_line) or (not start["quote"] and re.search(rb"[$`]|\\\n", text)):
            return False
        # Within a substitution, bash also ends it at a line that only starts with the name.
        if self._depth and re.search(rb"(?m)^\t*" + start["name"], text):
            return False
        self._spans += [(start.start(), start.end(), part), (line_end + 1, end.end(), None)]
        return True

    def _word(self, node: Node, part: Part) -> Word:
        self._spans.append((node.start_byte, node.end_byte, part))
        rest, position, pending = b"", node.start_byte, [node]
        while pending:
            if (inner := pending.pop()).type not in _SUBSTITUTIONS:
                pending += reversed(inner.children)
                continue
            opening, _, text = self._text(inner).partition("`" if self._text(inner).endswith("`") else "(")
            part.substituted.append(parse(text[:-1], self._depth + 1))
            if opening.strip() == "$" and not text.startswith("("):
                rest, position = rest + self._source[position : inner.start_byte] + b"_", inner.end_byte
        word = Word.read(self._text(node).lstrip("\n"), self._scratch)
        if word.known:
            return word
        emptied = Word.read(_HARMLESS_VARIABLE.sub("_", (rest + self._source[position : node.end_byte]).decode()))
        return replace(word, printable=emptied.known and not emptied.pattern)

    def _text(self, node: Node, most: int | None = None) -> str:
        return self._source[node.start_byte : node.start_byte + most if most else node.end_byte].decode(
            errors="replace"
        )

    def _check_gaps(self) -> bool:
        """Note the joints, and check that the shell would divide the source where the parser did."""
        agrees, size, joint = True, len(self._source), b""
        previous: Part | None = None
        spans = [(0, 0, None), *sorted(self._spans, key=lambda span: span[:2]), (size, size, None)]
        for (_, end, left), (start, _, right) in pairwise(spans):
            gap = self._source[end:start]
            agrees &= end <= start
            if left and left is right:
                after_operator = self._source[end - 1 : end] in b"<>& \t"
                redirects = re.match(rb"[<>]|&>", self._source[start : start + 2])
                agrees &= bool(_BLANK.fullmatch(gap) or (not gap and (after_operator or redirects)))
                continue
            agrees &= bool(_SEPARATORS.fullmatch(gap)) and not (left and gap[:1] in (b"{", b"!", b"("))
            joint += gap.replace(b"\\\n", b"")
            self._script.detaches |= b"&" in gap.replace(b"&&", b"")
            if right:
                agrees &= previous is None or bool(re.search(rb"[\n;&|]", joint))
                if right is not previous:
                    right.joint = "".join(joint.decode(errors="replace").split())
                    right.fed_by = previous if right.joint.strip("(){}") in ("|", "|&") else None
                previous, joint = right, b""
        return agrees
