"""Weighs the rules, the user's answers and the classifier, and remembers answers."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from harness_core import Action, ApprovalAnswered, Call, Prompt, Run, Verdict, in_thread
from harness_plugin_approvals.grants import Grant, Granted, Refused, WorkspaceGrants, call_key, digest, session_grants
from harness_plugin_approvals.matching import allows, globs_of, host_of, restricts
from harness_plugin_approvals.rules import RULINGS, Rule, Ruling, Settings
from harness_plugin_files.rules import Rules

if TYPE_CHECKING:
    from harness_plugin_approvals.classifier import Classified


def possible_grants(tool: str, arguments: dict[str, Any], action: Action, rules: Rules) -> list[Grant]:
    """What an answer to this call can stand for: the call itself, then perhaps something wider."""
    key = call_key(tool, arguments, action)
    if action.command:
        where = f"in {action.directory or rules.workspace}" + (", in the sandbox" if action.sandboxed else "")
        return [Grant(f"exactly `{action.command}` {where}", key)]
    grants = [Grant(f"{tool} with exactly {json.dumps(arguments, ensure_ascii=False)}", key)]
    if action.paths and not action.url:
        names = ", ".join(map(rules.relative, action.paths))
        grants.append(Grant(f"{tool} on {names}", digest(tool, action.effect, action.paths)))
    elif (host := host_of(action.url)) and not action.paths:
        grants.append(Grant(f"{tool} on any address at {host}", digest(tool, action.effect, host)))
    return grants


def offer(run: Run, call: Call) -> str | None:
    if call.action.effect == "session":  # Such as leaving plan mode: a decision about this moment.
        return None
    rules = Rules.of(run)
    grants, verdict = possible_grants(call.tool.name, call.arguments, call.action, rules), rules.verdict(call.action)
    return grants[0 if verdict and verdict.kind == "confirm" else -1].text


def remember(run: Run, answer: ApprovalAnswered, always: WorkspaceGrants) -> None:
    request, decision = answer.request, answer.decision
    if not decision.approved:
        run.root.append(Refused(call_key(request.tool, request.arguments, request.action), decision.text))
    elif decision.scope != "once":
        grants = possible_grants(request.tool, request.arguments, request.action, Rules.of(run))
        for grant in (grant for grant in grants if grant.text == request.offer):
            grant = replace(grant, confirmed=request.kind == "confirm" and grant is grants[0])
            if decision.scope == "always":
                always.add(grant)
            else:
                run.root.append(Granted(grant))


async def judge(call: Call, settings: Settings, always: list[Grant]) -> Verdict | None:
    run, action = call.run, call.action
    grants = always + session_grants(run.root.log)
    listed: dict[Ruling, list[Rule]] = {ruling: getattr(settings, ruling)[:] for ruling in RULINGS}
    for grant in (grant for grant in grants if grant.rule):
        listed[grant.ruling].append(Rule(**grant.rule))
    rules = Rules.of(run)
    unreadable = [rule for rule in listed["deny"] if rule.path and rule.effect in (None, "read")]
    rules.withheld = [
        globs_of(rule.path, rules.workspace, restricting=True) for rule in unreadable if not (rule.tool or rule.command)
    ]
    allowing = [rule for rule in listed["allow"] if allows(rule, call)]
    command = await _classify(call, [rule.prefix for rule in allowing if rule.command]) if action.command else None

    if rule := next((rule for rule in listed["deny"] if restricts(rule, call, command)), None):
        return Verdict("deny", f"the user has a rule against it ({rule}).")
    if refusal := _refusal(call):
        return Verdict("deny", f"the user has denied it already. {refusal.reason}".strip())
    if command and command.kind == "dangerous":
        rules.confirmed[call.id] = command.written  # It runs only if the user confirms it, or has done so before.
    answered = _answered(call, grants)
    if any(grant.confirmed for grant in answered):
        return Verdict("grant", exact=True)
    if command and command.kind == "dangerous":
        return Verdict("confirm", command.reason)
    if answered:
        return Verdict("grant")
    if rule := next((rule for rule in listed["ask"] if restricts(rule, call, command)), None):
        return Verdict("ask", f"A rule asks for this ({rule}).")
    if command and command.kind == "unclear":
        return Verdict("ask", command.reason)
    if any(not rule.command for rule in allowing) or (command and command.kind == "granted"):
        return Verdict("grant")
    if command and command.kind == "revealing" and not action.sandboxed:
        return Verdict("ask", command.reason)
    if command and command.kind == "reads" and settings.read_only_commands and not rules.too_broad:
        return Verdict("allow", "It only reads inside the workspace.")
    return None


async def _classify(call: Call, prefixes: list[list[str]]) -> "Classified":
    def granted(command: list[str]) -> bool:
        return any(command[: len(prefix)] == prefix for prefix in prefixes)

    def work() -> "Classified":
        from harness_plugin_approvals.classifier import classify

        return classify(call.action.command, call.action.directory or rules.workspace, rules, granted)

    rules = Rules.of(call.run)
    classified: Classified = await in_thread(work)
    return classified


def _answered(call: Call, grants: list[Grant]) -> list[Grant]:
    if not grants:
        return []
    keys = {grant.key for grant in possible_grants(call.tool.name, call.arguments, call.action, Rules.of(call.run))}
    return [grant for grant in grants if grant.key in keys]


def _refusal(call: Call) -> Refused | None:
    """The user's no to the same call, if they have said nothing since."""
    root = call.run.root
    for refusal in reversed(root.entries(Refused)):
        if (prompt := root.last(Prompt)) and refusal.id < prompt.id:
            break
        if refusal.key == call_key(call.tool.name, call.arguments, call.action):
            return refusal
    return None
