"""Weighs the rules, the user's answers and the classifier, and remembers answers."""

import json
from typing import TYPE_CHECKING, Any

from harness_core import Action, ApprovalAnswered, Call, Prompt, Run, Verdict, in_thread
from harness_plugin_approvals import undoing
from harness_plugin_approvals.given import GivenRule
from harness_plugin_approvals.grants import Grant, Granted, Refused, WorkspaceGrants, digest, session_grants
from harness_plugin_approvals.matching import allows, allows_command, globs_of, host_of, restricts
from harness_plugin_approvals.rules import RULINGS, Rule, Ruling, Settings
from harness_plugin_approvals.variables import steering
from harness_plugin_files.rules import Rules

if TYPE_CHECKING:
    from harness_plugin_approvals.classifier import Classified

SEPARATOR = ", "
"""Between the kinds in an offer of similar commands. No kind holds it."""
MISSING_KINDS = "approvals.missing_kinds"
"""The key in `run.state` for the id of the call that was judged last, and its kinds of command that lack a grant."""


class Policy:
    """The verdict on a call, and what an answer to it could grant."""

    def __init__(self, settings: Settings, given: list[GivenRule]) -> None:
        self._settings, self._given = settings, given

    async def judge(self, call: Call, always: list[Grant]) -> Verdict | None:
        """The plugin's verdict. The checks go from the strongest to the weakest."""
        run, action, given = call.run, call.action, self._given
        run.state.pop(MISSING_KINDS, None)
        grants = always + session_grants(run.root.log)
        listed: dict[Ruling, list[Rule]] = {ruling: [g.rule for g in given if g.ruling == ruling] for ruling in RULINGS}
        for grant in (grant for grant in grants if grant.rule):
            listed[grant.ruling].append(Rule(**grant.rule))
        rules = Rules.of(run)
        unreadable = [rule for rule in listed["deny"] if rule.path and rule.effect in (None, "read")]
        rules.withheld = [
            globs_of(rule.path, rules.workspace, restricting=True)
            for rule in unreadable
            if not (rule.tool or rule.names_commands)
        ]
        allowing = [rule for rule in listed["allow"] if allows(rule, call)]
        limits = listed["ask"] + listed["deny"]
        command = await _classify(call, allowing, limits) if action.command else None

        if rule := next((rule for rule in listed["deny"] if restricts(rule, call, command)), None):
            return Verdict("deny", f"the user has a rule against it ({_described(rule, given)}).")
        if refusal := _refusal(call):
            return Verdict("deny", f"the user has denied it already. {refusal.reason}".strip())
        danger = await undoing.reason_to_confirm(call, command) if command else ""
        if command and danger:
            rules.confirmed[call.id] = command.written  # It runs only if the user confirms it, or has done so before.
        answered = _answered(call, grants)
        if any(grant.confirmed for grant in answered):
            return Verdict("grant", exact=True)
        if danger:
            return Verdict("confirm", danger)
        if answered:
            return Verdict("grant")
        if rule := next((rule for rule in listed["ask"] if restricts(rule, call, command)), None):
            return Verdict("ask", f"A rule asks for this ({_described(rule, given)}).")
        if command and command.kind == "unclear":
            return Verdict("ask", command.reason)
        if any(not rule.names_commands for rule in allowing):
            return Verdict("grant")
        keys = {grant.key for grant in grants}
        if not command:
            is_granted = _is_opaque(action) and _whole_tool_grant(call.tool.name, action).key in keys
            return Verdict("grant") if is_granted else None
        if missing := [kind for kind in command.kinds if _similar_grant(kind, action).key not in keys]:
            run.state[MISSING_KINDS] = call.id, missing
            return None
        return await _by_proof(call, command, self._settings, limits)

    def offer(self, run: Run, call: Call) -> str | None:
        """What an answer with a scope would grant."""
        if call.action.effect == "session":  # Such as leaving plan mode: a decision about this moment.
            return None
        rules = Rules.of(run)
        grants, verdict = (
            possible_grants(call.tool.name, call.arguments, call.action, rules),
            rules.verdict(call.action),
        )
        return grants[0 if verdict and verdict.kind == "confirm" else -1].text

    def offer_similar(self, call: Call) -> str | None:
        """The kinds of command that `judge` has just found to lack a grant, or a whole tool that describes nothing."""
        if _is_opaque(call.action):
            return _whole_tool_grant(call.tool.name, call.action).text
        judged, kinds = call.run.state.get(MISSING_KINDS, ("", []))
        return SEPARATOR.join(kinds) if judged == call.id else None


def call_key(tool: str, arguments: dict[str, Any], action: Action) -> str:
    """What makes two calls the same. A command is the same whatever its time-out."""
    what = [action.command, action.directory, action.sandboxed] if action.command else arguments
    if context := [
        *filter(None, [action.language, action.input_to, action.variables.get("PATH")]),
        *steering(action.variables),
    ]:
        what = [what, context]
    return digest(tool, action.effect, action.paths, action.url, what)


def possible_grants(tool: str, arguments: dict[str, Any], action: Action, rules: Rules) -> list[Grant]:
    """What an answer to this call can stand for: the call itself, then perhaps something wider."""
    key = call_key(tool, arguments, action)
    if action.command:
        where = f"in {action.directory or rules.workspace}" + (", in the sandbox" if action.sandboxed else "")
        where = f"as input to `{action.input_to}`" if action.input_to else where
        return [Grant(f"exactly `{action.command}` {where}", key)]
    grants = [Grant(f"{tool} with exactly {json.dumps(arguments, ensure_ascii=False)}", key)]
    if action.paths and not action.url:
        names = ", ".join(map(rules.relative, action.paths))
        grants.append(Grant(f"{tool} on {names}", digest(tool, action.effect, action.paths)))
    elif (host := host_of(action.url)) and not action.paths:
        grants.append(Grant(f"{tool} on any address at {host}", digest(tool, action.effect, host)))
    return grants


def _is_opaque(action: Action) -> bool:
    """Whether it names no command, path or URL that a grant could be narrowed to, as with the tools of MCP servers."""
    return action.effect != "session" and not (action.command or action.paths or action.url)


def _whole_tool_grant(tool: str, action: Action) -> Grant:
    return Grant(f"{tool} with any arguments", digest("tool", tool, action.effect))


def _similar_grant(kind: str, action: Action) -> Grant:
    return Grant(kind + (" in the sandbox" if action.sandboxed else ""), digest("similar", kind, action.sandboxed))


def remember(run: Run, answer: ApprovalAnswered, always: WorkspaceGrants) -> None:
    """Keep what the answer grants or refuses."""
    request, decision = answer.request, answer.decision
    if not decision.approved:
        run.root.append(Refused(call_key(request.tool, request.arguments, request.action), decision.text))
    elif decision.scope != "once":
        if decision.similar and request.similar_offer and _is_opaque(request.action):
            grants = [_whole_tool_grant(request.tool, request.action)]
        elif decision.similar and request.similar_offer:
            kinds = [request.similar_offer] if request.action.input_to else request.similar_offer.split(SEPARATOR)
            grants = [_similar_grant(kind, request.action) for kind in kinds]
        else:
            exact, *wider = possible_grants(request.tool, request.arguments, request.action, Rules.of(run))
            exact.confirmed = request.kind == "confirm" and not decision.similar
            grants = [grant for grant in (exact, *wider) if grant.text == request.offer]
        for grant in grants:
            if decision.scope == "always":
                always.add(grant)
            else:
                run.root.append(Granted(grant))


def _described(rule: Rule, given: list[GivenRule]) -> str:
    origin = next((each.origin for each in given if each.rule is rule), "")
    return f"{rule}, from {origin}" if origin else str(rule)


async def _by_proof(call: Call, command: "Classified", settings: Settings, limits: list[Rule]) -> Verdict | None:
    """The verdict on a command that no rule restricts, and that lacks no grant."""
    if command.kind in ("revealing", "other", "dangerous"):
        asks = command.reason and command.kind != "dangerous" and not call.action.sandboxed
        return Verdict("ask", command.reason) if asks else None
    trusts_proofs = settings.read_only_commands and not Rules.of(call.run).too_broad
    if command.edited and not (trusts_proofs and await undoing.edits_like_a_file_tool(call, command, limits)):
        return None
    if command.kind in ("granted", "similar"):
        return Verdict("grant")
    return Verdict("allow", f"It only {command.kind} inside the workspace.") if trusts_proofs else None


async def _classify(call: Call, allowing: list[Rule], limits: list[Rule]) -> "Classified":
    def granted(command: list[str]) -> bool:
        return any(allows_command(rule, command) for rule in allowing if rule.names_commands)

    def work() -> "Classified":
        # It loads the parser.
        from harness_plugin_approvals.classifier import classify, classify_input, classify_other_language

        directory = action.directory or rules.workspace
        if action.language:
            contained = action.sandboxed and not any(rule.names_commands or rule.path for rule in limits)
            return classify_other_language(action.command, directory, rules, contained=contained)
        if action.input_to:
            return classify_input(action.command, action.input_to, directory, rules)
        return classify(
            action.command, directory, rules, granted, variables=action.variables, sandboxed=action.sandboxed
        )

    rules, action = Rules.of(call.run), call.action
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
