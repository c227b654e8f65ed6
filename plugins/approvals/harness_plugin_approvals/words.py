"""What the shell makes of one word."""

import glob
import os
import re
import sys
from dataclasses import dataclass
from itertools import islice

from harness_plugin_files.scratch import VARIABLE

MAX_MATCHES = 5000
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
      | "(?P<double>(?:[^"\\$`]|\\[^\n]|\$(?=["|)/\\' .,;]))*+)"
      | \\(?P<escaped>[^\n])
      | (?P<bare>[^\s'"\\$`|&;<>()?\[]+)""",
    re.VERBOSE,
)
_EXPANDS = re.compile(r"\{[^{}]*(,|\.\.)|\{[^}]*\{|[=:]~|^[#=]|^~(?!/|$)")
"""In the unquoted text: braces, and tildes other than the user's own home."""
_SCRATCH = re.compile(rf"""("?)\$(?:{VARIABLE}\b|\{{{VARIABLE}\}})""")
# The usual way to give a commit its message. The `cat` in it is judged like any other command.
_DOCUMENT = re.compile(r""""\$\(cat <<\ ?(['"])(\w+)\1\n(?P<text>(?:(?!\2).*\n)*+)\2\n[ \t]*\)\"""")


class Matched(str):
    """A name that a glob produced. Its place among the arguments depends on the locale."""


@dataclass(frozen=True)
class Word:
    """A word of a command."""

    text: str
    """Its value if it is `known`, else its source without the quotes: good enough to spot a danger."""
    known: bool = True
    pattern: str = ""
    printable: bool = False
    """Not known, but made only of harmless variables and of commands that are judged by themselves."""

    @classmethod
    def read(cls, source: str, scratch: str = "") -> "Word":
        """Read by our own strict rules, and not the parser's, which is more forgiving than the shell.

        `scratch` is the value of `$SCRATCH`, if that is known.
        """
        # The old bash of macOS ends a substitution at a parenthesis in the document.
        if (document := _DOCUMENT.fullmatch(source)) and (sys.platform == "linux" or ")" not in document["text"]):
            return cls(document["text"].rstrip("\n"))
        if (start := _SCRATCH.match(source)) and re.fullmatch(r"[\w./ -]+" if start[1] else r"[\w./-]+", scratch):
            source = start[1] + scratch + source[start.end() :]
        text = pattern = unquoted = ""
        position = 0
        while piece := _PIECE.match(source, position):
            position, kind = piece.end(), piece.lastgroup or ""
            value = re.sub(r'\\([$`"\\])', r"\1", piece[kind]) if kind == "double" else piece[kind]
            text += value
            pattern += value if kind == "bare" else glob.escape(value)
            unquoted += value if kind == "bare" else "_"
        if position < len(source) or _EXPANDS.search(unquoted):
            return cls(re.sub(r"""\\\n|["'\\]""", "", source), known=False)
        if unquoted.startswith("~"):
            home = os.path.expanduser("~")
            text, pattern = home + text[1:], glob.escape(home) + pattern[1:]
        return cls(text, pattern=pattern if "*" in unquoted else "")

    def expand(self, directory: str) -> list[str]:
        """The arguments that it becomes: one more than `MAX_MATCHES` at most."""
        names: list[str] = []
        steps = self.pattern.split("/")
        # Level by level, so that `/*/*/*/*/x` is given up before it has walked the disk.
        for depth in (at for at, step in enumerate(steps, 1) if self.pattern and ("*" in step or at == len(steps))):
            names = list(islice(glob.iglob("/".join(steps[:depth]), root_dir=directory), MAX_MATCHES + 1))
            if not 0 < len(names) <= MAX_MATCHES:
                break
        return [*map(Matched, names)] or [self.text]
