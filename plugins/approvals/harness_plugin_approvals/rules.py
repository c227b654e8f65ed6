"""Standing rules: what one is, and how it is written."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness_core import Effect, PluginSettings

Ruling = Literal["allow", "ask", "deny"]
RULINGS: tuple[Ruling, ...] = ("allow", "ask", "deny")


class Rule(BaseModel):
    """It covers a call that meets all of its conditions. `"command:git status"` is short for a rule with one."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    tool: str = ""
    """A name or a glob."""
    effect: Effect | None = None
    command: str = ""
    """The first words of a command."""
    pattern: str = ""
    """A whole command, in which `*` stands for any text. A final ` *` also stands for nothing."""
    path: str = ""
    """A pattern as in .gitignore."""
    domain: str = ""
    """A host, or `*.` and a host for those under it."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        key, _, condition = value.partition(":")
        if key not in cls.model_fields:
            raise ValueError(f"a rule starts with one of {', '.join(f'{name}:' for name in cls.model_fields)}")
        return {key: condition.strip()}

    @model_validator(mode="after")
    def _check(self) -> "Rule":
        if not str(self):
            raise ValueError("a rule needs at least one condition")
        if self.command and not self.prefix:
            raise ValueError("a command rule needs the name of a program")
        if set(self.domain) & set("/:@ "):
            raise ValueError("a domain is a host name alone, like example.com or *.example.com")
        return self

    @property
    def prefix(self) -> list[str]:
        """The words of `command`. A final `*` says nothing more."""
        import shlex

        words = shlex.split(self.command)
        return words[:-1] if words[-1:] == ["*"] else words

    @property
    def names_commands(self) -> bool:
        """Whether it has a condition on the words of a command."""
        return bool(self.command or self.pattern)

    def __str__(self) -> str:
        return " and ".join(f"{name}:{value}" for name, value in self if value)


class Settings(PluginSettings):
    """The `[approvals]` table."""

    allow: list[Rule] = Field([], description="Rules for calls that run without asking.")
    ask: list[Rule] = Field([], description="Rules for calls that ask, though they would run.")
    deny: list[Rule] = Field([], description="Rules for calls that never run.")
    read_only_commands: bool = Field(True, description="Whether commands that provably only read run without asking.")
