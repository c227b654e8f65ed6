"""A support backend for many tenants, on the tables of shop.sql. Start it with `uvicorn support_backend:app`."""

import json
import re
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from harness_core import (
    Call,
    Decision,
    Harness,
    Pending,
    Result,
    Run,
    SessionBusy,
    ToolError,
    UsageError,
    partial_outputs,
    tool,
)
from harness_plugin_guardrails import Guardrails
from harness_plugin_handoff import Handoffs, Specialist


@dataclass
class User:
    db: sqlite3.Connection
    name: str
    tenant: str
    is_manager: bool
    rules: str
    api_key: str


def find_user(*, token: str | None = None, name: str | None = None) -> User:
    db = sqlite3.connect("shop.db", isolation_level=None, check_same_thread=False)
    query = "SELECT name, tenant, is_manager, rules, api_key FROM users JOIN tenants USING (tenant)"
    if row := db.execute(f"{query} WHERE token = ? OR name = ?", (token, name)).fetchone():
        return User(db, *row)
    raise HTTPException(401)


def signed_in(authorization: Annotated[str, Header()]) -> User:
    return find_user(token=authorization.removeprefix("Bearer "))


def manager(user: Annotated[User, Depends(signed_in)]) -> User:
    if not user.is_manager:
        raise HTTPException(403)
    return user


@tool(approval=lambda amount: amount > 50)
def refund(order: int, amount: int, run: Run[User], call: Call) -> str:
    """Refund part or all of an order, in dollars."""
    query = """INSERT INTO refunds SELECT ?1, id, ?2 FROM orders WHERE id = ?3 AND customer = ?4
        AND ?2 BETWEEN 1 AND paid - (SELECT total(amount) FROM refunds WHERE order_id = ?3)"""
    if not run.deps.db.execute(query, (call.id, amount, order, run.deps.name)).rowcount:
        raise ToolError("This customer has no such order, or less than that is left to refund.")
    return f"Refunded ${amount}."


def hide_cards(text: str) -> str:
    return re.sub(r"\b(?:\d[ -]?){12,15}\d\b", "[card]", text)


def no_guarantees(text: str) -> bool:
    return "guarantee" not in text.lower()


class Answer(BaseModel):
    message: str
    resolved: bool = False


def key_of(run: Run[User]) -> str:
    return run.deps.api_key


agent = Harness(
    instructions="You are the shop's support agent.",
    api_key=key_of,
    make_deps=lambda run: find_user(name=run.tags["user"]),  # For a run that a manager resumes.
    output=Answer,
    keep_pending=True,
    plugins=[
        Guardrails(input=[hide_cards], output=[no_guarantees]),
        Handoffs(Specialist("billing", "Refunds and charges.", "You handle billing.", tools=[refund])),
    ],
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(SessionBusy)
@app.exception_handler(UsageError)
def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "That cannot be done now."}, 409)


class Question(BaseModel):
    text: str


@app.post("/chats/{chat}")
async def ask(chat: int, question: Question, user: Annotated[User, Depends(signed_in)]) -> StreamingResponse:
    tags = {"tenant": user.tenant, "user": user.name, "chat": str(chat)}
    earlier = user.db.execute("SELECT role, content FROM old_chats WHERE customer = ? AND chat = ?", (user.name, chat))
    history = None if await agent.sessions(tags=tags) else [{"role": role, "content": text} for role, text in earlier]
    session = f"{user.name}/{chat}"
    await agent.start(question.text, session=session, deps=user, instructions=user.rules, tags=tags, history=history)

    async def lines() -> AsyncIterator[str]:
        async for item in partial_outputs(agent.follow(session, after=None), Answer):
            stop, answer = (item.stop, item.output) if isinstance(item, Result) else (None, item)
            yield json.dumps({"stop": stop, "answer": answer.model_dump() if answer else None}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.get("/requests")
async def requests(user: Annotated[User, Depends(manager)]) -> list[Pending]:
    return await agent.pending(tags={"tenant": user.tenant})


@app.post("/requests/{call}", status_code=202)
async def approve(call: str, session: str, amount: int, user: Annotated[User, Depends(manager)]) -> None:
    decision = Decision(True, arguments={"amount": amount}, by=user.name)
    await agent.start_resume(session, approve={call: decision}, tags={"tenant": user.tenant})


@app.get("/cost")
async def cost(user: Annotated[User, Depends(manager)]) -> dict[str, float | None]:
    return {tenant: usage.cost for tenant, usage in (await agent.usage("tenant", tags={"tenant": user.tenant})).items()}
