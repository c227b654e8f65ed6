"""The errors that the kernel and plugins raise. Each message is written for the person who sees it."""

from collections.abc import Iterable

from pydantic_core import ValidationError


class HarnessError(Exception):
    """A failure with a known cause: front ends show its message and no traceback."""


class UsageError(HarnessError):
    """A wrong setting, flag or argument."""


class PluginError(HarnessError):
    """A plugin that the run cannot do without is broken or missing."""


class StoreError(HarnessError):
    """The log cannot be read or written."""


class LeaseLost(StoreError):
    """Another run has taken the session over, so this one may not write."""


class SessionBusy(HarnessError):
    """Another run holds the session."""


class UnknownSession(UsageError):
    """The store has no session with this id."""

    def __init__(self, session: str) -> None:
        super().__init__(f"There is no session {session!r} in this store.")


class NeedsProgram(HarnessError):
    """The session cannot be resumed here: this process lacks a tool, a model, an output type or `deps` of it."""


class ToolError(Exception):
    """Raised by a tool to give the model exactly this text as an error result."""


class Stop(BaseException):
    """Ends the run at once, resumably. Not an `Exception`, so that no handler on the way swallows it."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence naming the known name nearest to a wrong one, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def explain(error: BaseException) -> str:
    """One line on an error. Its type is named only where the message was not written for users."""
    if isinstance(error, HarnessError | ToolError):
        return str(error)
    if isinstance(error, ValidationError):  # Field by field, without the values: one of them may be a secret.
        found = [(".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")) for e in error.errors()]
        return "; ".join(f"{field}: {problem}" if field else problem for field, problem in found)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
