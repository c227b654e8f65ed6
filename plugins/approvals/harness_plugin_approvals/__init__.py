"""Standing approval rules, and a classifier for shell commands."""

from argparse import ArgumentParser
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness_core import (
    ApprovalAnswered,
    ApprovalPolicy,
    Call,
    Command,
    Config,
    Event,
    Middleware,
    Plugins,
    Run,
    SlashCommand,
    Verdict,
    hookimpl,
)
from harness_plugin_approvals.commands import from_chat, from_terminal
from harness_plugin_approvals.given import Specs, given_rules
from harness_plugin_approvals.grants import Granted, Refused, WorkspaceGrants
from harness_plugin_approvals.rules import RULINGS, Settings

if TYPE_CHECKING:
    from harness_plugin_approvals.policy import Policy

__all__ = ["Settings"]


class Approvals(ApprovalPolicy):
    """Judges by rules, answers and the classifier. That work is imported by the first call that needs it."""

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._always = settings, WorkspaceGrants(plugins.config)
        self._given = list(given_rules(settings, plugins))

    @cached_property
    def _policy(self) -> "Policy":
        from harness_plugin_approvals.policy import Policy

        return Policy(self._settings, self._given)

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if run is not call.run:  # What it goes by is kept with the root, so the ancestors would say the same.
            return None
        log, always = run.root.log, self._always.all()
        has_rules = always or self._given
        if not (has_rules or call.action.command or log.last(Granted, every_branch=True) or log.last(Refused)):
            return None
        return await self._policy.judge(call, always)

    def offer(self, run: Run, call: Call) -> str | None:
        return self._policy.offer(run, call)

    def offer_similar(self, run: Run, call: Call) -> str | None:
        return self._policy.offer_similar(call)


class Answers(Middleware):
    """Remembers the answers that have a scope, and the denials."""

    def __init__(self, config: Config) -> None:
        self._always = WorkspaceGrants(config)

    def observe(self, run: Run, event: Event) -> None:
        if isinstance(event, ApprovalAnswered) and event.request.kind != "question":
            from harness_plugin_approvals.policy import remember

            remember(run, event, self._always)


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", choices=["list", "revoke", *RULINGS])
    parser.add_argument("what", nargs="*", help='An id or "all" to revoke, or a rule such as "command:git status".')
    parser.add_argument("--session", metavar="ID", help="Include what was allowed for this session.")


@hookimpl
def harness_approval_policies(settings: Any, plugins: Plugins) -> list[ApprovalPolicy]:
    return [Approvals(settings, plugins)]


@hookimpl
def harness_add_hookspecs() -> list[object]:
    return [Specs]


@hookimpl
def harness_middleware(config: Config) -> list[Middleware]:
    return [Answers(config)]


@hookimpl
def harness_commands() -> list[Command | SlashCommand]:
    summary = "List, add or revoke standing approvals."
    return [Command("approvals", summary, from_terminal, _configure), SlashCommand("approvals", summary, from_chat)]
