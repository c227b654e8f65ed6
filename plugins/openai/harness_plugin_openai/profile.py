"""What sets one vendor apart from the rest, as data."""

import re
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from harness_core import Failure, UsageError, suggest
from harness_core.wire import nearest_effort

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Profile:
    """One vendor's dialect. The defaults are those of plain Chat Completions."""

    name: str
    """The prefix in `vendor:model`."""
    base_url: str | None = None
    url_variable: str | None = None
    """An environment variable that overrides `base_url`."""
    key_variables: tuple[str, ...] = ()
    models: str | None = None
    """Matches the whole name of a model of this vendor."""
    urls: str | None = None
    """Matches the whole `host:port` of one of its endpoints. There is no port unless the URL names it."""
    self_hosted: bool = False
    """Whether it runs on the user's machine, and so needs no key."""
    default_model: str | None = None
    """What to suggest when its key is set."""
    listed_as: str | None = None
    """Its provider in genai-prices."""
    protocol: Literal["chat", "responses"] = "chat"

    body: dict[str, Any] = field(default_factory=dict)
    """Fields for every Chat Completions request."""
    rename: dict[str, str] = field(default_factory=dict)
    drop: tuple[str, ...] = ()
    drop_when_thinking: tuple[str, ...] = ()
    temperature_range: tuple[float, float] = (0, 2)
    thinking: dict[Literal["default", "off", "on", "effort"], dict[str, Any]] = field(default_factory=dict)
    """The fields for each value of the `thinking` setting. In them, "$effort" stands for one of `efforts`.

    Without `off`, the model always thinks, and gets its lowest effort. `on` and `effort` stand in for each other.
    """
    efforts: tuple[Effort, ...] = ("low", "medium", "high")
    reasoning_back: Literal["never", "as_received", "inline", "tags", "reasoning", "reasoning_content"] = "as_received"
    """`tags` puts it in `<think>` tags. `inline` does so only if it came in no field of its own."""
    reasoning_required: bool = False
    """Whether every assistant message needs that field, if only an empty one."""
    reasoning_snapshots: bool = False
    """Whether a piece of reasoning may repeat all that came before it."""
    unsigned_call: dict[str, Any] = field(default_factory=dict)
    """The fields that stand in for a signature on a call that has none."""
    search: dict[str, Any] | Literal["responses"] = field(default_factory=dict)
    """The fields that turn on its web search, or "responses" if only that protocol has it."""
    search_beside_tools: bool = True
    structured_output: Literal["never", "without_tools", "always"] = "never"
    """When it is asked to enforce an output's schema. Many servers that do so can then make no tool call."""
    takes_pdf: bool = False
    cache_key: str | None = None
    """The field that takes a key for each session, by which the vendor finds its cache."""
    system_in_input: bool = False
    """On Responses, whether the system text must lead `input`, because `instructions` would not be cached."""

    id_pattern: str = r"[\w-]{1,40}"
    id_length: int = 16
    inline_schemas: bool = False
    """Whether tool schemas must have no `$ref`, and a type on every node."""
    openapi_schemas: bool = False
    """Whether they must also keep to the subset of OpenAPI that Gemini knows."""
    plain_parameters: bool = False
    """Whether a tool's parameter names may hold only ASCII letters, digits and `_.-`."""
    user_after_tool: bool = True
    user_after_user: bool = True
    """Whether a user message may follow another. If not, as in some chat templates, the two are joined."""
    opens_think: bool = False
    """Whether the chat template writes `<think>` itself, so that a reply has only the closing tag."""
    max_request_bytes: int = 20_000_000
    errors: dict[Failure, str] = field(default_factory=dict)
    """Patterns to search for in an error's JSON, which is written without spaces."""
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Fields that differ for the models in whose name a pattern is found. Later ones win."""

    def for_model(self, name: str) -> "Profile":
        """The profile with the variants that apply to one model."""
        changes = [change for pattern, change in self.variants.items() if re.search(pattern, name, re.IGNORECASE)]
        return replace(self, **{key: value for change in changes for key, value in change.items()})

    def thinking_fields(self, wanted: str | None) -> dict[str, Any]:
        """The Chat Completions fields for a value of the `thinking` setting."""
        if wanted is None:
            return self.thinking.get("default", {})
        on, effort = self.thinking.get("on"), self.thinking.get("effort")
        chosen = {"off": self.thinking.get("off") or effort, "on": on or effort}.get(wanted, effort or on)
        filled: dict[str, Any] = _filled(chosen or {}, nearest_effort(wanted, self.efforts))
        return filled

    def overridden(self, changes: dict[str, Any]) -> "Profile":
        """A checked copy with a user's changes. In a field that is a table, they add to what is there."""
        where, known = f"openai.vendors.{self.name}", {each.name: getattr(self, each.name) for each in fields(self)}
        for key, value in changes.items():
            if key not in known:
                raise UsageError(f"Unknown setting '{where}.{key}'.{suggest(key, known)}")
            known[key] = known[key] | value if isinstance(known[key], dict) and isinstance(value, dict) else value
        try:
            checked = TypeAdapter(Profile).validate_python(known)
            for pattern in (checked.models, checked.urls, checked.id_pattern, *checked.errors.values()):
                re.compile(pattern or "")
            for pattern, variant in changes.get("variants", {}).items():
                re.compile(pattern)
                checked.overridden(variant)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"Bad setting '{where}.{first['loc'][0]}': {first['msg']}.") from error
        except re.error as error:
            raise UsageError(f"Bad pattern {error.pattern!r} in '{where}': {error}.") from error
        return checked


def _filled(value: Any, effort: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, effort) for key, item in value.items()}
    return effort if value == "$effort" else value
