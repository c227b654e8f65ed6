"""The rules that the settings and other plugins give."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from harness_core import Plugins, explain, hookspec
from harness_plugin_approvals.rules import RULINGS, Rule, Ruling, Settings


class Specs:
    """The hook that this plugin adds."""

    @hookspec
    def harness_approval_rules(self) -> Iterable[dict[str, Any]]:
        """More rules. Each has a `ruling` (allow, ask or deny), a `rule` as in the settings, and an `origin`."""
        return ()


class GivenRule(NamedTuple):
    """A rule, and where the user can change it."""

    ruling: Ruling
    rule: Rule
    origin: str = ""
    """Empty for the plugin's own settings."""


def given_rules(settings: Settings, plugins: Plugins) -> Iterator[GivenRule]:
    """All of them. One that is not valid is named in a warning."""
    yield from (GivenRule(ruling, rule) for ruling in RULINGS for rule in getattr(settings, ruling))
    for _, item in plugins.collect("harness_approval_rules"):
        try:
            yield GivenRule(item["ruling"], Rule.model_validate(item["rule"]), item["origin"])
        except ValidationError as error:
            what = f"The {item['ruling']} rule {item['rule']} of {item['origin']}"
            plugins.config.warnings.append(f"{what} does not hold: {explain(error)}.")
