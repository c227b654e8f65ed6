"""Which sed scripts only transform their input: they have no command that writes a file or runs a program."""

import re

from harness_plugin_approvals.options import Unproven


def _regex(delimiter: str) -> str:
    # In a bracket expression the delimiter does not count, which could hide a `w` or `e` flag from us.
    return rf"(?:\\.|\[\^?+(?:\[:\w+:\]|[^\]\[\\\n{delimiter}])+\]|[^\\\[\n{delimiter}])*+"


_ADDRESS = rf"(?:\+?\d++|\$|/{_regex('/')}/I?)"
_SUBSTITUTION = "|".join(rf"s[{d}]{_regex(d)}[{d}](?:\\[\s\S]|[^\\\n{d}])*+[{d}][gpiI\d]*" for d in "/|#@,:")
# GNU sed does not take two backslashes at the start of the text as a pair, so it would end the text elsewhere.
_TEXT = r"[aic][ \t]*+(?!\\\\)(?:\\[\s\S]|[^\\\n])*+\\?(?:\n|\Z)"
_COMMAND = re.compile(
    rf"""\s*(?:{_ADDRESS}(?:,{_ADDRESS})?)?[ ]*!?
    (?: \{{ | {_TEXT} | r[ ]+(?P<file>[\w./-]+)(?:\n|\Z)
      | (?:[pdq=nNDPgGhHx}}]|{_SUBSTITUTION})[ ]*(?:[;\n]\s*|\Z|(?=\}})) )""".replace("#", r"\#"),
    re.VERBOSE,
)


def files_read_by(script: str) -> list[str]:
    """The files that the script's `r` commands name. Raises `Unproven` if it may do more than read."""
    files, position = [], 0
    while command := _COMMAND.match(script, position):
        files += [command["file"]] if command["file"] else []
        if (position := command.end()) == len(script):
            return files
    raise Unproven
