"""Fills the arguments and variables into the text of a skill or a command."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from harness_plugin_skills.front_matter import field_value

INLINE_SHELL = re.compile(r"(?<![^\s(*\"'])!`([^`\n]+)`|^```![ \t]*\n(.{1,20000}?)\n```", re.DOTALL | re.MULTILINE)
PLACEHOLDER = re.compile(r"\$(?:ARGUMENTS\[\d{1,3}\]|\{\w+\}|\d+[.,]\d+|\w+)")
COUNTS_FROM_ZERO = re.compile(r"\$0(?![.,]?\d)|\$ARGUMENTS\[")
NOT_HONOURED = ("allowed-tools", "disallowed-tools", "model", "effort", "context", "agent", "hooks", "shell")


def keys_without_effect(fields: Mapping[str, str]) -> tuple[str, ...]:
    """Those of the front matter that change how Claude Code runs a skill or a command."""
    return tuple(key for key in NOT_HONOURED if fields.get(key, "").strip())


def argument_names(fields: Mapping[str, str]) -> tuple[str, ...]:
    """The names that the front matter gives to the arguments, in order."""
    return tuple(re.findall(r"\w+", field_value(fields.get("arguments", ""))))


class Template:
    """One use of a text. A placeholder that has no value stays as it is, since `$5` may well be a price."""

    def __init__(self, body: str, typed: str | None, variables: Mapping[str, str], names: Sequence[str] = ()) -> None:
        self._values = {f"${{{name}}}": value for name, value in variables.items()}
        self._words = (typed or "").split()
        with suppress(ValueError):
            self._words = shlex.split(typed or "")
        # Claude Code's first argument was $1, and is now $0. Files of both kinds are about.
        first = 0 if COUNTS_FROM_ZERO.search(body) else 1
        arguments = {} if typed is None else {"$ARGUMENTS": typed, "${ARGUMENTS}": typed}
        for at, word in enumerate(self._words):
            arguments |= {f"$ARGUMENTS[{at}]": word, f"${at + first}": word}
        self._values |= arguments | {f"${name}": word for name, word in zip(names, self._words, strict=False)}

    def text(self, text: str) -> str:
        """Filled in one pass, so that a value is never taken for a placeholder."""
        return PLACEHOLDER.sub(lambda found: self._values.get(found[0], found[0]), text)

    def command(self, command: str) -> str:
        """The same for a shell command. Each value is quoted for where it stands, so that it stays text."""
        quote, outer_quotes = "", list[str]()

        def fill(found: re.Match[str]) -> str:
            nonlocal quote
            token = found[0]
            if token in ("'", '"'):
                quote = "" if quote == token else quote or token
            elif token == "$(" and quote != "'":  # Quoting starts afresh in a substitution.
                outer_quotes.append(quote)
                quote = ""
            elif token == ")" and not quote and outer_quotes:
                quote = outer_quotes.pop()
            elif token == "\\'" and quote == "'":  # Between single quotes, a backslash escapes nothing.
                quote = ""
            elif token in self._values and not (quote == "'" and token[1:].isdigit()):  # That would be awk's $1.
                if not quote and token.strip("${}") == "ARGUMENTS":
                    return shlex.join(self._words)
                return _QUOTING[quote](self._values[token])
            return token

        return re.sub(rf"""\\.|['")]|\$\(|{PLACEHOLDER.pattern}""", fill, command)


_QUOTING: dict[str, Callable[[str], str]] = {
    "": shlex.quote,
    "'": lambda value: value.replace("'", r"'\''"),
    '"': lambda value: re.sub(r'([\\"$`])', r"\\\1", value),
}
