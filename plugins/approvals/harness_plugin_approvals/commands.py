"""`harness approvals` and `/approvals`: list, add and revoke."""

from argparse import Namespace

from pydantic import ValidationError

from harness_core import Harness, SlashContext, SlashReply, UnknownSession, UsageError, explain, printable
from harness_plugin_approvals.given import given_rules
from harness_plugin_approvals.grants import Grant, Revoked, WorkspaceGrants, session_grants
from harness_plugin_approvals.rules import RULINGS, Rule, Settings

USAGE = "Use: list, revoke ID, revoke all, or allow, ask or deny with a rule such as command:git status"


async def from_terminal(args: Namespace) -> int:
    """`harness approvals`."""
    if args.session:
        harness = await Harness.restore(args.session, workspace=args.workspace, settings=args.settings, lazy=True)
    else:
        harness = Harness(workspace=args.workspace or ".", settings=args.settings, lazy=True)
    async with harness:
        print(printable(await _manage(harness, args.session, args.action, " ".join(args.what))))
    return 0


async def from_chat(context: SlashContext) -> SlashReply:
    """`/approvals`."""
    action, _, what = context.argument.strip().partition(" ")
    return SlashReply(await _manage(context.harness, context.session, action or "list", what.strip()))


async def _manage(harness: Harness, session: str | None, action: str, what: str) -> str:
    always = WorkspaceGrants(harness.config)
    try:
        for_session = session_grants(await harness.live_log(session)) if session else []
    except UnknownSession:  # A chat that has had no prompt yet.
        for_session = []
    if action == "list" and not what:
        return _listing(harness, always.all(), for_session)
    if action == "revoke" and what:
        chosen = [grant for grant in always.all() + for_session if what in ("all", grant.id)]
        if not chosen and what != "all":
            raise UsageError(f"Nothing has the id {what!r}. A rule in the settings is removed there.")
        if session and (ids := {grant.id for grant in chosen if grant in for_session}):
            async with harness.open(session) as run:
                for grant_id in ids:
                    run.append(Revoked(grant_id))
        for grant in chosen:
            always.remove(grant)
        return "\n".join(f"Revoked: {grant.ruling} {grant.text}" for grant in chosen) or "Nothing to revoke."
    if action not in RULINGS or not what:
        raise UsageError(USAGE)
    try:
        rule = Rule.model_validate(what)
    except ValidationError as error:
        raise UsageError(f"Bad rule: {explain(error)}.") from error
    always.add(grant := Grant(str(rule), ruling=action, rule=rule.model_dump(exclude_defaults=True)))
    return _line(grant.id, "always", grant.ruling, grant.text)


def _listing(harness: Harness, always: list[Grant], for_session: list[Grant]) -> str:
    plugin = harness.plugins.get("approvals")
    given = given_rules(plugin.settings, harness.plugins) if plugin and isinstance(plugin.settings, Settings) else ()
    lines = [_line("-", "settings", ruling, f"{rule}  {origin}".strip()) for ruling, rule, origin in given]
    for scope, grants in (("always", always), ("session", for_session)):
        lines += [_line(grant.id, scope, grant.ruling, grant.text) for grant in grants]
    return "\n".join(lines) or f"No rules or standing approvals in {harness.config.workspace}."


def _line(grant_id: str, scope: str, ruling: str, text: str) -> str:
    return f"{grant_id:8}  {scope:8}  {ruling:5}  " + text.replace("\n", "\\n")
