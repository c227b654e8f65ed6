"""The requests that wait in a tree of sessions, and the way that decisions on them get there."""

from collections.abc import Iterable, Mapping

from harness_core.contracts.store import Store
from harness_core.data.approval import Decision, Pending, as_decision
from harness_core.data.entries import ApprovalAnswered, ChildStarted, Entry
from harness_core.data.errors import UsageError
from harness_core.engine.journal import read_item
from harness_core.log.log import Log
from harness_core.log.masking import Redactor
from harness_core.storage.sessions import read_log

Approvals = Iterable[str] | Mapping[str, Decision]
Denials = Iterable[str] | Mapping[str, str]


def collect_decisions(
    approve: Approvals = (), deny: Denials = (), answers: Mapping[str, str] | None = None
) -> dict[str, Decision | str]:
    """The arguments of `resume` and `decide`, as one decision for each call. An answer stays text."""
    approve, deny = ([ids] if isinstance(ids, str) else ids for ids in (approve, deny))
    pairs: list[tuple[str, Decision | str]]
    pairs = [(call, approve[call] if isinstance(approve, Mapping) else Decision(True)) for call in approve]
    pairs += [(call, Decision(False, deny[call] or "" if isinstance(deny, Mapping) else "")) for call in deny]
    pairs += (answers or {}).items()
    decisions = dict(pairs)
    for call, decision in pairs:
        if decisions[call] != decision:
            raise UsageError(f"Call {call} was given two different decisions.")
    return decisions


async def post(store: Store, redactor: Redactor, session: str, entry: Entry) -> None:
    """Ask whoever holds the session, now or next, to log an entry."""
    await store.post(session, entry.kind, entry.version, redactor.entry(entry)[1])


async def pending_in(store: Store, log: Log) -> list[Pending]:
    """What waits for the user in a session and its descendants, less what has an answer on its way."""
    pending = log.pending
    if pending:
        inbox = [read_item(log.session, m) for m in await store.inbox(log.session) if m.kind == ApprovalAnswered.kind]
        answered = {(m.request.id, m.request.kind) for m in inbox if isinstance(m, ApprovalAnswered)}
        pending = [request for request in pending if (request.id, request.kind) not in answered]
    if children := log.entries(ChildStarted):
        done = {info.id for info in await store.sessions(parent=log.session) if info.stop == "done"}
        for started in (started for started in children if started.child not in done):
            pending += await pending_in(store, await read_log(store, started.child))
    return pending


async def decide(store: Store, redactor: Redactor, log: Log, decisions: Mapping[str, Decision | str]) -> list[Pending]:
    """Check all the decisions, then post each to the session that asked. Returns the requests that they answer."""
    if not decisions:
        return []
    pending = {request.id: request for request in await pending_in(store, log)}
    for call, decision in decisions.items():
        if call not in pending:
            waiting = f"Waiting: {', '.join(pending)}." if pending else "Nothing is."
            raise UsageError(f"Call {call} is not waiting for a decision in session {log.session!r}. {waiting}")
        if not decision or not as_decision(decision, pending[call]):
            raise UsageError(f"Call {call} asks a question, and needs an answer: {pending[call].reason}")
        if isinstance(decision, str) and pending[call].kind != "question":
            raise UsageError(f"Call {call} asks for approval, not for an answer. Approve or deny it.")
    for call, decision in decisions.items():
        answer = ApprovalAnswered(pending[call], Decision(True, decision) if isinstance(decision, str) else decision)
        await post(store, redactor, pending[call].session, answer)
    return [pending[call] for call in decisions]
