"""What a server asks of the user in the middle of a request. With nobody there, it is declined."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from harness_core import Alert, Call, Decision, Harness, Pending

ACCEPT, DECLINE, SKIP = "accept", "decline", "skip"
YES, NO = ("yes", "y", "true", ACCEPT), ("no", "n", "false")
ATTEMPTS = 3


class Declined(Exception):
    """The user did not answer a server's question."""


@dataclass(eq=False)
class Asker:
    """The way to the user who is behind one request."""

    harness: Harness
    session: str
    call: Call | None
    deadline: asyncio.Timeout
    seconds: float
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: set["asyncio.Future[Any]"] = field(default_factory=set)
    over: bool = False

    @property
    def root(self) -> str:
        """The top session of the request's tree of agents, all of which have the same user."""
        return self.call.run.root.session if self.call else self.session

    @asynccontextmanager
    async def users_time(self) -> AsyncIterator[None]:
        """A block for one question at a time, in which the request has no deadline. It then starts afresh."""
        async with self.turn:
            self._set_deadline(None)
            try:
                yield
            finally:
                self._set_deadline(asyncio.get_running_loop().time() + self.seconds)

    def _set_deadline(self, when: float | None) -> None:
        if not (self.over or self.deadline.expired()):
            self.deadline.reschedule(when)

    async def ask(self, question: str, choices: list[str]) -> str:
        """The approver's answer. Raises `Declined` if there is none, or the request ends first."""
        call, question = self.call, self.harness.redactor.text(question)
        tool, arguments = (call.tool.name, call.arguments) if call else ("mcp", {})
        request = Pending(secrets.token_hex(8), "question", self.session, tool, arguments, reason=question)
        request.choices = choices
        if self.over:
            raise Declined
        asking = asyncio.ensure_future(self.harness.ask_approver(request))
        self.waiting.add(asking)
        try:
            await asyncio.wait([asking])
        finally:
            asking.cancel()
        answer = None if asking.cancelled() else asking.result()
        if isinstance(answer, Decision):
            answer = answer.approved and answer.text
        if answer is None and call:
            call.run.emit(Alert(f"Declined, as nobody is there to answer. {question}"))
        # As anywhere else, a bare yes answers no question.
        if not isinstance(answer, str) or answer.strip().lower() == DECLINE:
            raise Declined
        return answer.strip()

    async def confirm(self, question: str) -> None:
        """Ask a yes-or-no question, and raise `Declined` unless the answer is yes."""
        if (await self.ask(question, [ACCEPT, DECLINE])).lower() not in YES:
            raise Declined


_current: ContextVar[Asker | None] = ContextVar("asker", default=None)


class Questions:
    """Puts one server's questions to the user."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._askers: list[Asker] = []
        self.signing_in = False
        """Whether the user has asked for a sign-in already."""

    @asynccontextmanager
    async def during_request(
        self, harness: Harness, session: str, call: Call | None, seconds: float
    ) -> AsyncIterator[None]:
        """A block for one request: it limits its time, and leads the server's questions to that session's user."""
        async with asyncio.timeout(seconds) as deadline:
            asker = Asker(harness, session, call, deadline, seconds)
            self._askers.append(asker)
            token = _current.set(asker)
            try:
                yield
            finally:
                _current.reset(token)
                self._askers.remove(asker)
                asker.over = True
                for question in asker.waiting:
                    question.cancel()

    def _asker(self) -> Asker:
        """Older protocols do not say which request a question is about. It must not reach another session."""
        if (asker := _current.get()) and asker in self._askers:
            return asker
        if len({asker.root for asker in self._askers}) != 1:
            raise Declined
        return self._askers[-1]

    async def sign_in(self, in_browser: Callable[[], Awaitable[None]]) -> bool:
        """Run the sign-in in the browser if the user agrees. Returns whether it ran."""
        if self.signing_in:
            await in_browser()
            return True
        with suppress(Declined):
            async with (asker := self._asker()).users_time():
                await asker.confirm(f"The MCP server {self._server!r} needs you to sign in. Open the browser?")
                await in_browser()
                return True
        return False

    async def elicit(self, params: dict[str, Any]) -> dict[str, Any]:
        """Answer MCP's elicitation request by asking the user for each field, or to visit a URL."""
        heading = f"The MCP server {self._server!r} asks: {params.get('message', '')}"
        schema = params.get("requestedSchema", {})
        with suppress(Declined):
            async with (asker := self._asker()).users_time():
                if "url" in params:
                    await asker.confirm(f"{heading}\nIf you trust it, open {params['url']} and then accept.")
                    return {"action": "accept"}
                if not (fields := schema.get("properties")):
                    await asker.confirm(heading)
                content = {}
                for name, each in (fields or {}).items():
                    value = await _fill(asker, heading, name, each, name in schema.get("required", ()))
                    if value is not None:
                        content[name] = value
                return {"action": "accept", "content": content}
        return {"action": "decline"}


def _options(schema: dict[str, Any]) -> dict[str, Any]:
    """A field's allowed values, by what to call them."""
    if titled := schema.get("oneOf") or schema.get("anyOf"):
        return {str(each.get("title", each.get("const"))): each.get("const") for each in titled}
    values = schema.get("enum", [])
    return dict(zip(map(str, schema.get("enumNames") or values), values, strict=False))


def _value(text: str, schema: dict[str, Any]) -> Any:
    match schema.get("type"):
        case "array":
            return [_value(item.strip(), schema.get("items", {})) for item in text.split(",") if item.strip()]
        case "boolean" if text.lower() in YES + NO:
            return text.lower() in YES
        case "number" | "integer":
            with suppress(ValueError):
                return json.loads(text, parse_constant=str)
    return _options(schema).get(text, text)


async def _fill(asker: Asker, heading: str, name: str, schema: dict[str, Any], required: bool) -> Any:
    from jsonschema import Draft202012Validator as Validator  # type: ignore[import-untyped,unused-ignore]
    from referencing import Registry

    # With a registry of its own, it does not fetch a `$ref`.
    validator = Validator(schema, registry=Registry(), format_checker=Validator.FORMAT_CHECKER)
    may_skip = "default" in schema or not required
    choices = ["yes", "no"] if schema.get("type") == "boolean" else list(_options(schema))
    choices += [SKIP] * may_skip + [DECLINE] if choices else []
    question = ": ".join(filter(None, [schema.get("title") or name, schema.get("description")]))
    if several := _options(schema.get("items", {})):
        question += f"\nAny of these, with commas: {', '.join(several)}"
    skipped = f"for {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else "to leave it out"
    question += "\n(Answer " + (f'"{SKIP}" {skipped}, or ' if may_skip else "") + f'"{DECLINE}" to send nothing.)'
    problem = ""
    for _ in range(ATTEMPTS):
        text = await asker.ask(f"{heading}\n{problem}{question}", choices)
        if may_skip and text.lower() in ("", SKIP):
            return schema.get("default")
        value = _value(text, schema)
        if not (error := next(validator.iter_errors(value), None)):
            return value
        problem = f"That will not do: {error.message}.\n"
    raise Declined
