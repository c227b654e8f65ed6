"""A support agent for the tenants of shop.py. Start it with `uvicorn support_backend:app`."""

import re
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from pydantic import BaseModel
from shop import Account, find_account, manager, signed_in

from harness_core import Decision, Harness, Pending, Run, Usage, tool
from harness_plugin_guardrails import Guardrails
from harness_plugin_handoff import Handoffs, Specialist
from harness_plugin_server import User, chat_app

Manager = Annotated[Account, Depends(manager)]


class Answer(BaseModel):
    message: str
    resolved: bool = False


@tool(approval=lambda amount: amount > 50)
def refund(order: int, amount: int, run: Run[Account]) -> str:
    """Refund part or all of an order, in dollars."""
    return f"Refunded ${amount}." if run.deps.refund(order, amount) else "No such order, or too little is left of it."


def hide_cards(text: str) -> str:
    return re.sub(r"\b(?:\d[ -]?){12,15}\d\b", "[card]", text)


def authenticate(request: Request) -> User:
    me = signed_in(request)
    return User(me.name, deps=me, instructions=me.rules, tags={"tenant": me.tenant}, history=me.old_chat)


agent = Harness(
    instructions="You are the shop's support agent.",
    api_key=lambda run: run.deps.api_key,
    make_deps=lambda run: find_account(name=run.tags["user"]),  # For a run that a manager resumes.
    output=Answer,
    keep_pending=True,
    plugins=[
        Guardrails(input=[hide_cards], output=[lambda text: "guarantee" not in text.lower()]),
        Handoffs(Specialist("billing", "Refunds and charges.", "You handle billing.", tools=[refund])),
    ],
)
chat = chat_app(agent, authenticate)
app = FastAPI(lifespan=chat.router.lifespan_context)
app.mount("/support", chat)


@app.get("/requests")
async def requests(me: Manager) -> list[Pending]:
    return await agent.pending(tags={"tenant": me.tenant})


@app.post("/requests/{call}", status_code=202)
async def approve(call: str, amount: int, me: Manager) -> None:
    if not (request := next((each for each in await requests(me) if each.id == call), None)):
        raise HTTPException(404)
    await agent.start_resume(request.session, approve={call: Decision(True, arguments={"amount": amount}, by=me.name)})


@app.get("/cost")
async def cost(me: Manager) -> dict[str, Usage]:
    return await agent.usage("tenant", tags={"tenant": me.tenant})
