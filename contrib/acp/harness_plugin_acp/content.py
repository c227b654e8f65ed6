"""Text and diffs in the forms that editors draw. They read all text as Markdown, which ours must not become."""

import re

from acp import schema

from harness_core import printable
from harness_core.frontend import fenced

CallContent = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
NO_NEWLINE = "\\ No newline at end of file"


def literal(text: str) -> str:
    """Markdown that shows exactly this text."""
    text = printable(text)
    return fenced(text) if "\n" in text else re.sub(r"[\\`*_\[\]<>&~|#$]", r"\\\g<0>", text)


def text_block(text: str) -> schema.TextContentBlock:
    """The text as ACP content."""
    return schema.TextContentBlock(type="text", text=text)


def shown(text: str) -> list[CallContent]:
    """A call's output as the editor should show it."""
    return [schema.ContentToolCallContent(type="content", content=text_block(fenced(printable(text))))] if text else []


def shown_diff(path: str, diff: str) -> list[CallContent]:
    """One file's unified diff, as the text before and after each hunk. The log holds no more of the file than that."""
    header, *hunks = re.split(r"(?m)^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*\n", printable(diff))
    has_more_files = any(re.search(r"(?m)^--- .*\n\+\+\+ .*\n\Z", hunk) for hunk in hunks)  # As a patch may.
    if not hunks or has_more_files or not re.fullmatch(r"--- .*\n\+\+\+ .*\n", header):
        return shown(diff)
    is_new = header.startswith("--- /dev/null\n")
    content: list[CallContent] = []
    remarks = []
    for hunk in hunks:
        lines: list[str] = []
        for line in hunk.removesuffix("\n").split("\n"):
            if line == NO_NEWLINE and lines:
                lines[-1] = lines[-1].removesuffix("\n")
            elif line.startswith((" ", "+", "-")):
                lines.append(line + "\n")
            else:
                remarks.append(line.removeprefix("\\ "))
        old, new = ("".join([line[1:] for line in lines if line[0] != other]) for other in "+-")
        content.append(
            schema.FileEditToolCallContent(type="diff", path=path, old_text=None if is_new else old, new_text=new)
        )
    return content + shown("\n".join(remarks))
