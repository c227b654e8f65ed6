"""The part of `Harness` that reads and answers stored sessions, and runs nothing."""

import secrets
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Generic, Unpack

from harness_core.api.arguments import Decisions
from harness_core.contracts.output import parse_output
from harness_core.contracts.store import SessionSummary, Store
from harness_core.data.approval import Pending
from harness_core.data.entries import CallStarted, Prompt, Reply, Stopped
from harness_core.data.errors import UsageError
from harness_core.data.events import OutputT, Result
from harness_core.data.messages import Usage
from harness_core.engine import decisions
from harness_core.engine.lifetime import Lifetime
from harness_core.engine.options import checked_tags, find_output
from harness_core.engine.services import Services
from harness_core.engine.state import AgentConfig
from harness_core.log.log import Log
from harness_core.storage.sessions import check_session_id, fork, load_log, read_log


class StoredSessions(Generic[OutputT]):
    """The base of `Harness`, with its methods that need only the store."""

    agent: AgentConfig
    _services: Services
    _lifetime: Lifetime
    _is_entered = False

    @property
    def store(self) -> Store:
        """Where its sessions are kept."""
        return self._opened().store

    async def decide(self, session: str, **decided: Unpack[Decisions]) -> None:
        """Record decisions and run nothing. A run that is waiting for them, anywhere, carries on."""
        async with self.kept_open():
            log = await self.log(session)
            await decisions.decide(self.store, self._services.redactor, log, decisions.collect_decisions(**decided))

    async def pending(
        self, session: str | Log | None = None, *, tags: Mapping[str, str] | None = None
    ) -> list[Pending]:
        """What waits for the user in a session and its children; without one, in all sessions that have the `tags`."""
        async with self.kept_open():
            if session is None:
                unfinished = await self.store.summaries(checked_tags(tags), unfinished=True)
                return [
                    request
                    for each in unfinished
                    for request in await self.pending(await read_log(self.store, each.id))
                ]
            log = session if isinstance(session, Log) else await self.log(session)
            return await decisions.pending_in(self.store, log) if (tags or {}).items() <= log.tags.items() else []

    async def sessions(
        self, *, tags: Mapping[str, str] | None = None, limit: int | None = None
    ) -> list[SessionSummary]:
        """The sessions that have all these tags, the last updated first, each with its tags and usage."""
        async with self.kept_open():
            return await self.store.summaries(checked_tags(tags), limit=limit)

    async def usage(self, by: str, *, tags: Mapping[str, str] | None = None, since: float = 0) -> dict[str, Usage]:
        """Tokens and cost for each value of the tag `by`, in sessions that have the `tags`, `since` a Unix time."""
        totals: dict[str, Usage] = {}
        async with self.kept_open():
            for session in await self.store.summaries(checked_tags(tags), since=since):
                if value := session.tags.get(by):
                    totals[value] = totals.get(value, Usage()) + session.usage
        return totals

    async def log(self, session: str, known: Log | None = None) -> Log:
        """A session as it stands. A `known` log is brought up to date, which reads only what is new."""
        async with self.kept_open():
            return await (read_log(self.store, session, known) if known else load_log(self.store, session))

    async def result(self, log: Log, after: int | None = None) -> Result[OutputT]:
        """The result of a log's last run, or of all that came `after` an entry.

        If that run has not ended, `stop` is "running", or after a crash, "interrupted".
        """
        worked = max([entry.id for kind in (Prompt, Reply, CallStarted) if (entry := log.last(kind))], default=0)
        stops = list(log.entries(Stopped))
        if stops and stops[-1].id > max(worked, after or 0):
            stopped = stops.pop()
        else:
            async with self.kept_open():
                stopped = Stopped("running" if (await self.store.info(log.session)).running else "interrupted")
        result = log.result(stopped, (stops[-1].id if stops else 0) if after is None else after)
        if result.stop != "done" or log.pending:
            result.pending = await self.pending(log)
        if result.stop == "done" and (output := find_output(self._services, log, self.agent.output)):
            result.output = parse_output(output, result.text)
        return result

    async def fork(self, session: str, at: int | None = None, *, name: str | None = None) -> str:
        """A new session that starts as a copy of this one up to entry `at`. Returns its id."""
        name = check_session_id(name or self.new_session_id())
        async with self.kept_open():
            await fork(self.store, session, at, name)
        return name

    @staticmethod
    def new_session_id() -> str:
        """A random id, for a caller that must know it before the run starts."""
        return secrets.token_hex(6)

    def kept_open(self) -> AbstractAsyncContextManager[None]:
        """A block in which the harness is open, whether it was entered or not. Any number may overlap."""
        return nullcontext() if self._is_entered else self._lifetime.use()

    def _opened(self) -> Services:
        if not self._services.is_open:
            raise UsageError("Enter the harness first: `async with Harness(...) as harness`.")
        return self._services
