"""Reads a program's arguments against the options that are known to be harmless.

Any other option ends the proof. `getopt` would not do: it completes `--pre` to a harmless `--pretty`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_plugin_approvals.words import Matched


class Unproven(Exception):
    """The command may do more than read inside the workspace."""


class Worrying(Unproven):
    """The same, with a reason that the user should see."""


def require(condition: object) -> None:
    """Give up the proof that a command is harmless, unless this holds."""
    if not condition:
        raise Unproven


@dataclass
class Arguments:
    """A command's words, sorted into options and operands."""

    options: list[tuple[str, str]] = field(default_factory=list)
    """Names without their dashes, and values."""
    operands: list[str] = field(default_factory=list)
    late_values: list[str] = field(default_factory=list)
    """Values of options that follow an operand. BSD programs take those for files."""

    def has(self, *names: str) -> bool:
        """Whether any of these options was given."""
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        """The values of these options, in the order in which they were given."""
        return [value for name, value in self.options if name in names]


def read_options(arguments: Sequence[str], short: str, long: str = "", *, stop_at_operand: bool = False) -> Arguments:
    """In `short` and `long`, `=` follows an option that needs a value, and `?` one that may have it attached.

    `#` in `short` allows a number as an option, as in `head -5`.
    """
    kinds = {f"-{name}": kind for name, kind in re.findall(r"(\w)([=?]?)", short)}
    kinds |= {f"--{name}": kind for name, kind in re.findall(r"([\w-]+)([=?]?)", long)}
    found, rest = Arguments(), iter(arguments)

    def take(option: str, attached: str | None) -> None:
        require(option in kinds and (attached is None or kinds[option]))
        if attached is None and kinds[option] == "=":
            attached = next(rest, None)
            require(attached is not None and not isinstance(attached, Matched))
            found.late_values += [attached] if attached and found.operands else []
        found.options.append((option.lstrip("-"), attached or ""))

    for argument in rest:
        if argument == "--":
            found.operands += rest
        elif argument == "-" or not argument.startswith("-"):
            found.operands += [argument, *rest] if stop_at_operand else [argument]
        elif argument.startswith("--"):
            option, equals, value = argument.partition("=")
            take(option, value if equals else None)
        elif not ("#" in short and argument[1:].isdigit()):
            for at, letter in enumerate(argument[1:], 2):
                takes_value = kinds.get(f"-{letter}")
                take(f"-{letter}", argument[at:] or None if takes_value else None)
                if takes_value:
                    break
    return found
