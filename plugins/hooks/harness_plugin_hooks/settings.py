"""The plugin's settings, and the form of one hook."""

import re

from pydantic import BaseModel, ConfigDict, Field, field_validator

from harness_core import PluginSettings

NAMES_ONLY = re.compile(r"[\w\s,|-]+")


class Hook(BaseModel):
    """One command, and what it is run for."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, populate_by_name=True)
    command: str = Field(min_length=1)
    args: tuple[str, ...] | None = None
    """With these, `command` is a program, and no shell is used."""
    matcher: str = ""
    """Names with `|` between them, or a regular expression."""
    condition: str = Field("", alias="if")
    """A rule such as `Bash(git *)`, which the call must fit."""
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    background: bool = Field(False, alias="async")
    """Whether the run goes on without waiting. What the hook answers is then not used."""

    @field_validator("matcher")
    @classmethod
    def _check_matcher(cls, matcher: str) -> str:
        try:
            re.compile("" if matcher == "*" else matcher)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"it is no regular expression ({error})") from error
        return matcher

    def matches(self, name: str) -> bool:
        """Whether its matcher takes the name of a tool, or whatever else the event is matched by."""
        if self.matcher in ("", "*"):
            return True
        if NAMES_ONLY.fullmatch(self.matcher):
            return name in re.split(r"[\s,|]+", self.matcher)
        return bool(re.search(self.matcher, name))


class Settings(PluginSettings):
    """The `[hooks]` table. The lists have the names of Claude Code's events."""

    PreToolUse: list[Hook] = Field([], description="Before a call. They can deny it, allow it, or have it confirmed.")
    PostToolUse: list[Hook] = Field([], description="After a call that succeeded.")
    PostToolUseFailure: list[Hook] = Field([], description="After a call that failed.")
    UserPromptSubmit: list[Hook] = Field([], description="Before a prompt is logged. They can refuse it, or add to it.")
    Stop: list[Hook] = Field([], description="When the model has answered. They can send it back to work.")
    SubagentStart: list[Hook] = Field([], description="When a child starts.")
    SubagentStop: list[Hook] = Field([], description="When a child has answered.")
    SessionStart: list[Hook] = Field([], description="When a process first runs a session, and after a compaction.")
    SessionEnd: list[Hook] = Field([], description="When the harness closes, for each session that it ran.")
    PreCompact: list[Hook] = Field([], description="Before a compaction.")
    Notification: list[Hook] = Field([], description="When a call or a question waits for the user.")
    timeout: float = Field(60, gt=0, description="Seconds for a hook that sets no limit of its own.")
    block_on_failure: bool = Field(True, description="Whether a hook that guards blocks when it fails or times out.")


EVENTS = [name for name in Settings.model_fields if name[0].isupper()]
