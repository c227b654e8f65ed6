"""What `search_files` does.

ripgrep runs twice. First it names the files that match, in parallel and so in no order. Those that may be shown are
sorted, and then it finds their lines, until a page is full.
"""

import asyncio
import os
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import islice

from harness_core import Call, ToolError, in_thread
from harness_plugin_files.charsets import SAMPLE, encoding_of
from harness_plugin_files.editing import regular_file
from harness_plugin_files.excerpts import excerpt
from harness_plugin_files.failures import explained
from harness_plugin_files.finding import PAGE, Scope, is_plain_file, more_follow, some_of, walk_order
from harness_plugin_files.paths import inside, open_resolved, parents
from harness_plugin_files.ripgrep import Ripgrep, from_python
from harness_plugin_files.rules import Rules

FILES_AT_ONCE = 100
PATHS_AT_ONCE = 500
"""The most that are held open, and the most on one command line."""
ENTRIES_CHECKED_FOR_SECRETS = 300
HINT_SECONDS = 1.0
"""For each look beyond what was asked for, when nothing matched."""
OTHER_ENCODINGS = ("cp1252", "cp1251", "gbk", "big5", "shift_jis", "euc-jp", "euc-kr")
_WALK = ["--hidden", "--no-ignore-global", "--no-ignore-dot", "--glob=!.git"]
_LINE = re.compile(rb"([^\0]+)\0(\d+)(?::(\d+):|-)(.*?)\r?\n?", re.DOTALL)
_IGNORED = re.compile(r"^rg: DEBUG.*?: ignoring (.+): Ignore\(IgnoreMatch\(Gitignore", re.MULTILINE)
_BY_EXTENSION = re.compile(r"(?:[^!{].*/)?(\*[\w.-]*\.(?:\w+|\{[\w,]+\}))")


class BadPattern(ToolError):
    """ripgrep cannot compile the pattern."""


@dataclass(frozen=True)
class Query:
    """The arguments of a search, beside its path."""

    pattern: str
    glob: str | None
    context: int
    ignore_case: bool
    literal: bool
    files_only: bool
    offset: int

    def options(self) -> list[str]:
        """How ripgrep is to match."""
        if "\0" in self.pattern:
            raise ToolError("The pattern cannot hold a NUL character. Binary files are not searched.")
        spans_lines = "\n" in self.pattern or (not self.literal and re.search(r"(?<![\\^])\\n", self.pattern))
        flags = {"--ignore-case": self.ignore_case, "--multiline": spans_lines}
        pattern = from_python(re.escape(self.pattern) if self.literal else self.pattern)
        return [*(flag for flag, wanted in flags.items() if wanted), "--regexp", pattern]


async def search(call: Call, query: Query, room: int) -> str:
    """One page of matches, and notes on what was not searched."""
    try:
        return await _search(call, query, room)
    except BadPattern:
        if "\\" in query.pattern or "|" in query.pattern:  # It was meant as a regular expression.
            raise
        page = await _search(call, replace(query, literal=True), room)
        if page.startswith("No matches."):
            raise
        return f"{page}\n[The pattern is not a valid regular expression, so it was taken as plain text.]"


async def _search(call: Call, query: Query, room: int) -> str:
    rules, ripgrep = Rules.of(call.run), Ripgrep(query.options())
    seconds = rules.settings.search_timeout
    try:
        async with asyncio.timeout(seconds):
            page: str = await in_thread(lambda: _Search(call, query, ripgrep).result(min(room, PAGE)))
            return page
    except TimeoutError:
        raise ToolError(f"The search did not finish in {seconds:g} s. Narrow the path, or add a glob.") from None
    finally:
        ripgrep.stop()


class _Search:
    def __init__(self, call: Call, query: Query, ripgrep: Ripgrep) -> None:
        self._query, self._ripgrep, self._rules = query, ripgrep, Rules.of(call.run)
        self._top, self._state = call.action.paths[0], call.run.state
        self._ignored: list[str] = []
        self._unreadable = 0

    def result(self, room: int) -> str:
        if not os.path.isdir(self._top):  # A file that was named has been judged by itself.
            with explained(self._top, self._rules):
                regular_file(self._top)
            return self._page(iter([self._top]), room) or self._nothing_in_the_file()
        scope = Scope(self._top, self._query.glob, self._rules)
        # Secret files are named whether or not they match, or a pattern could be used to guess what they hold.
        walked = list(islice(scope.walk(), ENTRIES_CHECKED_FOR_SECRETS + 1))
        found = self._matching_files(scope)
        page = self._page((path for path in found if scope.fits_glob(path) and self._may_show(path)), room - 600)
        lines = [page] if page else ["No more matches."] if self._query.offset else self._nothing(scope, found)
        files = (entry.path for entry, is_folder, ignored in walked if not is_folder and not (ignored and page))
        if secret := [path for path in files if scope.fits_glob(path) and not self._may_show(path)]:
            lines.append(f"[Not searched, as they may hold secrets: {some_of(secret, self._rules)}]")
        elif not page and len(walked) > ENTRIES_CHECKED_FOR_SECRETS:
            lines.append("[Binary files, and those that may hold secrets, are not searched.]")
        if self._unreadable:
            lines.append(f"[{self._unreadable} files could not be read.]")
        return "\n".join(lines)

    def _may_show(self, path: str) -> bool:
        return not self._rules.is_hidden(path)

    def _walk_options(self, scope: Scope) -> list[str]:
        """Those that make ripgrep ignore what `Scope.walk` does."""
        if not scope.ignoring:
            return [*_WALK, "--no-ignore"]
        if scope.repository:
            return _WALK
        above = (os.path.join(folder, ".gitignore") for folder in parents(self._rules.workspace))
        return [*_WALK, "--no-require-git", *["--no-ignore-parent"] * any(map(os.path.exists, above))]

    def _names(self, options: list[str], paths: list[str], seconds: float | None = None) -> list[str]:
        """The files among or under these paths that match, sorted."""
        arguments = ["--files-with-matches", *options, "--", *paths]
        with self._ripgrep.run(arguments, self._top if paths == ["."] else os.sep, seconds=seconds) as output:
            names = os.fsdecode(output.read()).split("\0")[:-1]
        self._check_pattern()
        return sorted(map(self._absolute, names), key=walk_order)

    def _absolute(self, name: str) -> str:
        return os.path.join(self._top, name.removeprefix(os.curdir + os.sep))

    def _check_pattern(self) -> None:
        if fault := re.search(
            r"^rg: (regex |compiled regex|the literal|pattern )(?s:.*)", self._ripgrep.messages, re.M
        ):
            reason = (re.findall(r"^error: (.*)", fault[0], re.M) or [fault[0].splitlines()[0][4:]])[0].rstrip(".")
            raise BadPattern(
                f"The pattern is not a valid regular expression for ripgrep: {reason}. "
                "Rewrite it, or to find the text as it is, set literal=true."
            )

    def _matching_files(self, scope: Scope) -> list[str]:
        # A glob that is given to ripgrep would override .gitignore. A file type does not.
        extension = _BY_EXTENSION.fullmatch(scope.glob)
        narrowing = [f"--type-add=wanted:{extension[1]}", "--type=wanted"] if extension else []
        found = self._names([*self._walk_options(scope), *narrowing, "--debug"], ["."])
        if self._ripgrep.was_killed:
            raise ToolError("The search ran out of memory, on a huge line or .gitignore. Narrow the path.")
        # Only its debug messages say what it ignored, and a second walk would double the cost.
        messages = self._ripgrep.messages
        self._ignored = sorted(map(self._absolute, _IGNORED.findall(messages)), key=walk_order)
        self._unreadable = len(re.findall(r"^rg: (?!DEBUG).*\(os error \d+\)$", messages, re.MULTILINE))
        tracked = self._tracked_but_ignored(scope) if self._ignored else []
        for start in range(0, len(tracked), PATHS_AT_ONCE):
            found += self._names([], tracked[start : start + PATHS_AT_ONCE])
        return sorted(set(found), key=walk_order) if tracked else found

    def _tracked_but_ignored(self, scope: Scope) -> list[str]:
        """Asking git takes about as long as the search, so its answer is kept until it could have changed."""
        try:
            index = os.stat(os.path.join(scope.repository or "", ".git", "index"))
            key: object = (self._top, self._ignored, index.st_ino, index.st_mtime_ns, index.st_size)
        except OSError:
            key = object()
        known = self._state.get(_Search)
        if not known or known[0] != key:
            known = self._state[_Search] = key, scope.tracked_but_ignored()
        return list(filter(is_plain_file, known[1]))

    def _page(self, paths: Iterator[str], room: int) -> str:
        lines: list[str] = []
        with closing(self._matches(paths)) as matches:
            for text in islice(matches, self._query.offset, None):
                if (room := room - len(text) - 1) < 0 and lines:
                    return "\n".join([*lines, more_follow(self._query.offset + len(lines))])
                lines.append(text)
        return "\n".join(lines)

    def _matches(self, paths: Iterator[str]) -> Generator[str, None, None]:
        """Each line to show. With context, each is a match or lies around one."""
        query = self._query
        options = ["--max-count=1"] if query.files_only else [f"--context={query.context}"]
        options += ["--threads=1", "--with-filename", "--line-number", "--column", "--no-heading", "--no-mmap", "--"]
        while batch := list(islice(paths, FILES_AT_ONCE)):
            with ExitStack() as stack:
                opened = self._opened(batch, stack)
                if not opened:
                    continue
                descriptors = tuple(int(name[8:]) for name in opened if name.startswith("/dev/fd/"))
                with self._ripgrep.run([*options, *opened], os.sep, descriptors=descriptors) as output:
                    yield from self._shown(output, opened)
                self._check_pattern()

    def _opened(self, paths: list[str], stack: ExitStack) -> dict[str, str]:
        """By the name that ripgrep is given, each path. A job in a sandbox must not swap one for a link meanwhile."""
        if not os.path.isdir("/dev/fd"):
            return {path: path for path in paths}
        opened = {}
        for path in paths:
            try:
                descriptor = open_resolved(path, os.O_RDONLY | os.O_NONBLOCK)
            except OSError:
                self._unreadable += 1
            else:
                stack.callback(os.close, descriptor)
                opened[f"/dev/fd/{descriptor}"] = path
        return opened

    def _shown(self, output: Iterator[bytes], opened: dict[str, str]) -> Iterator[str]:
        last = ""
        for line in output:
            if not (found := _LINE.fullmatch(line)) or not (path := opened.get(os.fsdecode(found[1]))):
                yield from ["--"] if line.rstrip() == b"--" else []
            elif self._query.files_only:
                yield from [self._rules.relative(path)] if path != last else []
                last = path
            else:
                at, mark = int(found[3] or 1) - 1, ":" if found[3] else "-"
                left = max(0, at - 2000)  # Only so much of a huge line is decoded.
                before, rest = (part.decode(errors="replace") for part in (found[4][left:at], found[4][at : at + 2000]))
                yield f"{self._rules.relative(path)}{mark}{int(found[2])}{mark}{excerpt(before + rest, len(before))}"

    def _nothing_in_the_file(self) -> str:
        if self._query.offset:
            return "No more matches."
        with explained(self._top, self._rules), open(self._top, "rb", opener=open_resolved) as file:
            encoding = encoding_of(file.read(SAMPLE))
        return "No matches." if encoding == "utf-8" else f"No matches. The file is {encoding.upper()}: use read_file."

    def _nothing(self, scope: Scope, found: list[str]) -> list[str]:
        """Says what was left out, and whether there are matches there."""
        lines, options = ["No matches."], self._walk_options(scope)

        def look(more: list[str], paths: list[str]) -> list[str]:
            return list(filter(self._may_show, self._names(more, paths, HINT_SECONDS)))

        if scope.glob:
            elsewhere = list(filter(self._may_show, found)) or look(options, ["."])
            where = f" There are matches in {some_of(elsewhere, self._rules)}." if elsewhere else " They have none."
            is_known = elsewhere or not self._ripgrep.was_killed
            lines.append(f"[Files outside the glob were left out.{where if is_known else ''}]")
        ignored = [path for path in self._ignored if os.path.realpath(path) == path and inside(path, self._top)]
        if ignored := [path for path in ignored[:PATHS_AT_ONCE] if os.path.isdir(path) or os.path.isfile(path)]:
            if matching := look([*_WALK, "--no-ignore"], ignored):
                lines.append(
                    f"[Ignored files match: {some_of(matching, self._rules)}. To search one, give it as path.]"
                )
            elif self._ripgrep.was_killed or len(self._ignored) > PATHS_AT_ONCE:
                lines.append(f"[Not searched, as git ignores them: {some_of(ignored, self._rules)}]")
            else:
                lines.append("[Nor are there any in the files that git ignores.]")
        for encoding in OTHER_ENCODINGS if not self._query.pattern.isascii() else ():
            with suppress(UnicodeEncodeError):
                self._query.pattern.encode(encoding)
                if legacy := look([*options, f"--encoding={encoding}"], ["."]):
                    lines.append(f"[Files that are not UTF-8 match: {some_of(legacy, self._rules)}. Use read_file.]")
                    break
        return lines
