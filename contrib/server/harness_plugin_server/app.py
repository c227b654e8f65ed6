"""The ASGI application: its routes, and what becomes of errors."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ag_ui.core import RunAgentInput
from pydantic import BaseModel, Field, ValidationError
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from harness_core import Harness, Runner, SessionBusy, Stopped, UnknownSession, UsageError, awaited, explain
from harness_plugin_server import ag_ui, ai_sdk
from harness_plugin_server.content import FAILED, Submission
from harness_plugin_server.gate import CheckHostAndOrigin
from harness_plugin_server.settings import Settings
from harness_plugin_server.threads import Thread
from harness_plugin_server.users import Authenticate, User, by_token

logger = logging.getLogger("harness.server")
Body = TypeVar("Body", bound=BaseModel)


class _Steering(BaseModel):
    text: str = Field(pattern=r"\S")


def chat_app(agent: Runner[Any], authenticate: Authenticate | None = None) -> Starlette:
    """An app that serves a `Harness`, or Temporal's `Client`, to chat interfaces.

    `authenticate` gives the `User` of a request. Without it, requests need the bearer token in `server.token`.
    The app's lifespan enters the agent. If you mount it, give that to your own app: `app.router.lifespan_context`.
    """
    harness: Harness[Any] = getattr(agent, "harness", agent)  # type: ignore[arg-type]
    settings = harness.config.resolve("server", Settings)
    if not authenticate:
        if not settings.token:
            raise UsageError("The server needs an `authenticate` function, or the setting server.token.")
        authenticate = by_token(settings.token.get_secret_value())
    routes = _Routes(agent, harness, settings, authenticate)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with agent:
            yield

    route = partial(Route, max_body_size=settings.max_body_mb * 10**6)
    cors = {"allow_methods": ["*"], "allow_headers": ["*"], "allow_credentials": True}
    return Starlette(
        lifespan=lifespan,
        routes=[
            route("/ag-ui", routes.ag_ui, methods=["POST"]),
            route("/chat", routes.chat, methods=["POST"]),
            route("/chat/{thread:path}/stream", routes.reconnect),
            route("/chat/{thread:path}/steer", routes.steer, methods=["POST"]),
            route("/chat/{thread:path}/cancel", routes.cancel, methods=["POST"]),
            route("/chat/{thread:path}", routes.messages),  # Last, because an id may hold a slash.
        ],
        middleware=[
            Middleware(CheckHostAndOrigin, settings),
            Middleware(_keeping_open, harness),
            Middleware(CORSMiddleware, settings.origins, **cors),  # type: ignore[arg-type]
        ],
        exception_handlers={HTTPException: _refuse, SessionBusy: _refuse, UnknownSession: _refuse, Exception: _refuse},
    )


def _keeping_open(app: ASGIApp, harness: Harness[Any]) -> ASGIApp:
    """For a mounted app whose program has not entered the harness."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async with harness.kept_open() if scope["type"] == "http" else nullcontext():
            await app(scope, receive, send)

    return serve


def _refuse(request: Request, error: Exception) -> Response:
    """Only our own refusals are worded for clients. Any other error goes on to the ASGI server, which logs it."""
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    if isinstance(error, SessionBusy):
        return JSONResponse({"detail": "A run is going in this thread. Wait for it, steer it or cancel it."}, 409)
    if isinstance(error, UnknownSession):
        return JSONResponse({"detail": "There is no such thread."}, 404)
    return JSONResponse({"detail": FAILED}, 500)


class _Routes:
    def __init__(
        self, agent: Runner[Any], harness: Harness[Any], settings: Settings, authenticate: Authenticate
    ) -> None:
        self._thread_of = partial(Thread, agent, harness, settings)
        self._authenticate = authenticate
        self._starting = WeakValueDictionary[str, asyncio.Lock]()
        """A lock for each user, so that requests at once cannot pass the limit on runs together."""

    async def ag_ui(self, request: Request) -> Response:
        user, body = await self._user(request), await _body(request, RunAgentInput)
        submission = ag_ui.submission(body)
        thread, is_new = await self._submit(user, submission)
        return _events(ag_ui.stream(thread, body, is_new=is_new), ag_ui.FAILURE)

    async def chat(self, request: Request) -> Response:
        user, body = await self._user(request), await _body(request, ai_sdk.ChatRequest)
        submission = body.submission()
        thread, is_new = await self._submit(user, submission)
        stopped = thread.log.last(Stopped)
        if not is_new and body.trigger == "regenerate-message" and stopped and stopped.reason == "done":
            raise HTTPException(409, "An answer that is finished cannot be made again. Send a new message.")
        if is_new and submission.message and not thread.has_taken(submission.message):
            chunks = ai_sdk.stream(thread, submission.message, None)
        elif body.messages and body.messages[-1].role == "assistant":
            chunks = ai_sdk.stream(thread, None, body.calls_shown())
        else:
            chunks = ai_sdk.stream(thread, None, None)
        return _events(chunks, ai_sdk.FAILURE, ai_sdk.HEADERS)

    async def messages(self, request: Request) -> Response:
        return JSONResponse(await ai_sdk.messages(await self._thread(request)), headers={"Cache-Control": "no-store"})

    async def reconnect(self, request: Request) -> Response:
        thread = await self._thread(request)
        if not thread.log.all:
            return Response(status_code=204)
        return _events(ai_sdk.stream(thread, None, None), ai_sdk.FAILURE, ai_sdk.HEADERS)

    async def steer(self, request: Request) -> Response:
        thread = await self._thread(request)
        await thread.steer((await _body(request, _Steering)).text)
        return Response(status_code=202)

    async def cancel(self, request: Request) -> Response:
        await (await self._thread(request)).cancel()
        return Response(status_code=202)

    async def _user(self, request: Request) -> User:
        is_async = inspect.iscoroutinefunction(self._authenticate)
        user = await awaited(
            self._authenticate(request) if is_async else await run_in_threadpool(self._authenticate, request)
        )
        if not isinstance(user, User):
            raise HTTPException(401, "Sign in first.", {"WWW-Authenticate": "Bearer"})
        return user

    async def _thread(self, request: Request) -> Thread:
        thread = self._thread_of(await self._user(request), request.path_params["thread"])
        await thread.read()
        return thread

    async def _submit(self, user: User, submission: Submission) -> tuple[Thread, bool]:
        """The thread as it was before the request, and whether the request held anything new."""
        thread = self._thread_of(user, submission.thread)
        async with self._starting.setdefault(user.id, asyncio.Lock()):
            await thread.read()
            # Shielded, so that a client that leaves cannot part a message's receipt from its run.
            if not (is_new := await asyncio.shield(thread.submit(submission))):
                await thread.retry()
        return thread, is_new


async def _body(request: Request, model: type[Body]) -> Body:
    try:
        return model.model_validate_json(await request.body())
    except ValidationError as error:
        raise HTTPException(400, f"The request is not valid. {explain(error)[:500]}") from None


def _events(data: AsyncIterator[str], failure: str, headers: Mapping[str, str] | None = None) -> Response:
    async def guarded() -> AsyncIterator[str]:
        try:
            async for each in data:
                yield each
        except Exception:
            logger.exception("A stream failed")
            yield failure

    return EventSourceResponse(guarded(), headers=headers, sep="\n")
