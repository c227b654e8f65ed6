"""A user's conversation. Everything about it is read from the session's log, so any copy of the server can serve it."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any

from starlette.exceptions import HTTPException

from harness_core import (
    ApprovalAnswered,
    Configured,
    Decision,
    Entry,
    Event,
    File,
    Harness,
    Log,
    Pending,
    Prompt,
    Reply,
    RunFinished,
    Runner,
    SessionBusy,
    Stopped,
    ToolCall,
    UnknownSession,
    awaited,
)
from harness_plugin_server.content import Submission, apply_edits
from harness_plugin_server.entries import Received
from harness_plugin_server.settings import Settings
from harness_plugin_server.users import TOKEN_HOLDER, User

MAX_ID_LENGTH = 200


def check_id(text: str) -> str:
    """An id from a client, or a 400."""
    if not 0 < len(text) <= MAX_ID_LENGTH or not text.isprintable():
        raise HTTPException(400, f"An id is 1 to {MAX_ID_LENGTH} printable characters.")
    return text


class Thread:
    """One thread of one user."""

    def __init__(self, agent: Runner[Any], harness: Harness[Any], settings: Settings, user: User, thread: str) -> None:
        self._agent, self._harness, self._settings = agent, harness, settings
        self.user, self.id, self.store = user, check_id(thread), harness.store
        # The token's holder is the machine's user, and keeps the memory that they have in the terminal.
        self._owner = {"server": "token"} if user is TOKEN_HOLDER else {"user": user.id}
        self._tags = {**user.tags, **self._owner}
        # No id that a client chooses can be another user's session, a child's, or a path.
        self.session = "chat-" + sha256(json.dumps([self._owner, thread]).encode()).hexdigest()[:32]
        self.log = Log(self.session)

    async def read(self) -> None:
        """Bring `log` up to date."""
        self.log = await self._agent.log(self.session, self.log)

    def message_ids(self) -> dict[int, str]:
        """The client's id for each prompt that it sent, by entry. Other prompts, such as imported ones, have none."""
        prompts: dict[str, int] = {}
        message, has_run = "", False
        for entry in self.log.branch.entries:
            has_run |= isinstance(entry, Configured)  # A history is logged before the first of these.
            if isinstance(entry, Received):
                message = entry.message
            elif isinstance(entry, Prompt) and not entry.steering and message and has_run:
                prompts[message] = entry.id
            elif isinstance(entry, Stopped):
                message = ""
        return {entry: message for message, entry in prompts.items()}

    def calls(self) -> dict[str, ToolCall]:
        """The model's calls by id, with any changes that their approvers made."""
        parts = (part for reply in self.log.entries(Reply) for part in reply.parts)
        calls = {part.id: part for part in parts if isinstance(part, ToolCall)}
        for answer in self.log.entries(ApprovalAnswered):
            apply_edits(calls, answer)
        return calls

    def has_taken(self, message: str) -> bool:
        """Whether a run was started for this message. If its receipt is followed by no work, the start failed."""
        following = (
            self.log.all[each.id : each.id + 1] for each in self.log.entries(Received) if each.message == message
        )
        return any(entries and not isinstance(entries[0], Received) for entries in following)

    def answerable(self, pending: list[Pending]) -> list[Pending]:
        """The requests that this user may answer."""
        return [request for request in pending if request.kind == "question" or self.user.may_approve]

    async def pending(self) -> list[Pending]:
        """What waits in the thread."""
        return await self._agent.pending(self.log)

    async def submit(self, submission: Submission) -> bool:
        """Act on what is new in a request. False if nothing is."""
        decisions = await self._open_decisions(submission.decisions)
        is_new = bool(submission.message) and not self.has_taken(check_id(submission.message))
        if not is_new and not decisions:
            return False
        await self._check_run_limit()
        if is_new:
            if decisions:
                await self._agent.decide(self.session, approve=decisions)
            await self._start(submission)
        else:
            await self._agent.start_resume(self.session, approve=decisions, deps=self.user.deps, tags=self._tags)
        return True

    async def _open_decisions(self, given: dict[str, Decision | str]) -> dict[str, Decision]:
        """The decisions on requests that still wait. Clients send their old decisions again with each request."""
        pending = [request for request in await self.pending() if request.id in given] if given else []
        if self.answerable(pending) != pending:
            raise HTTPException(403, "You may not approve calls.")
        decisions = {}
        for request in pending:
            answer, is_question = given[request.id], request.kind == "question"
            decision = Decision(is_question, answer) if isinstance(answer, str) else answer
            if is_question and decision.approved and not decision.text:
                raise HTTPException(400, "A question needs an answer.")
            decisions[request.id] = replace(decision, by=self.user.id)
        return decisions

    async def _check_run_limit(self) -> None:
        unfinished = await self.store.summaries(self._owner, unfinished=True)
        if sum(each.running and each.id != self.session for each in unfinished) >= self._settings.max_runs:
            raise HTTPException(429, f"You have {self._settings.max_runs} runs going, which is the limit.")

    async def _start(self, submission: Submission) -> None:
        user, files = self.user, sum(isinstance(part, File) for part in submission.prompt)
        if files > self._settings.max_attachments:
            raise HTTPException(413, f"A message may have {self._settings.max_attachments} attachments.")
        if not files and not any(str(part).strip() for part in submission.prompt):
            raise HTTPException(400, "The message is empty.")
        is_empty = not self.log.last(Prompt) and not self.log.last(Reply)
        history = await awaited(user.history(self.id)) if user.history and is_empty else None
        async with self._harness.open(self.session, create=True, tags=self._tags) as held:
            if held.log.entries(Received) != self.log.entries(Received):
                raise SessionBusy("Another request has come first.")
            receipt = held.append(Received(submission.message))
        await self._agent.start(
            submission.prompt,
            session=self.session,
            expect=receipt.id,
            deps=user.deps,
            instructions=user.instructions,
            history=history,
        )

    async def retry(self) -> None:
        """Carry on a run that ended in an error."""
        if self.log.all and isinstance(last := self.log.all[-1], Stopped) and last.reason == "error":
            await self._check_run_limit()
            await self._resume()

    async def _resume(self) -> None:
        with suppress(SessionBusy):  # Another copy of the server, or a worker, has it.
            await self._agent.start_resume(self.session, deps=self.user.deps, tags=self._tags)

    async def follow(self) -> AsyncGenerator[Event, None]:
        """The thread's own events after `log`. A run that lost its server is carried on, once."""
        after, may_resume = len(self.log.all), True
        while True:
            async with aclosing(self._agent.follow(self.session, after)) as events:
                async for event in events:
                    if isinstance(event, RunFinished) and event.session == self.session:
                        break
                    if event.session != self.session:
                        continue
                    if isinstance(event, Entry):
                        after = event.id
                        may_resume &= not isinstance(event, Stopped)  # Then it is this server that is shutting down.
                    if not (isinstance(event, Reply) and event.imported):
                        yield event
            if not (may_resume and isinstance(event, RunFinished) and event.result.stop == "interrupted"):
                yield event
                return
            may_resume = False
            await self._resume()

    async def steer(self, text: str) -> None:
        """Add a message to the run that is going."""
        if not (await self.store.info(self.session)).running:
            raise HTTPException(409, "No run is going. Send a message instead.")
        await self._agent.steer(self.session, text)

    async def cancel(self) -> None:
        """Stop the run that is going."""
        with suppress(UnknownSession):
            await self._agent.cancel(self.session)
