"""What may pass between a client and a session, in either direction."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field, replace
from typing import Any

from starlette.exceptions import HTTPException

from harness_core import (
    ApprovalAnswered,
    CallFinished,
    Decision,
    File,
    Image,
    Pending,
    Result,
    Store,
    ToolCall,
    UsageError,
)
from harness_core.frontend import request_text

FAILURES = {
    "error": "The tool failed.",
    "denied": "It was not approved.",
    "not_run": "It did not run.",
    "unknown": "It was interrupted, so whether it took effect is unknown.",
}
"""What a client is told of a call that did not succeed. The real text may hold an exception or a rule."""
FAILED = "The agent could not finish. Try again."


@dataclass
class Submission:
    """All that is taken from a client's request."""

    thread: str
    message: str = ""
    """The id of its last message, if that is the user's."""
    prompt: list[str | File] = field(default_factory=list)
    decisions: dict[str, Decision | str] = field(default_factory=dict)
    """Text is the answer to a question, and approves nothing."""


def attachment(encoded: str, media_type: str, name: str = "") -> File:
    """A file from its base64. The kernel makes an image of one that is an image."""
    try:
        return File(b64decode(encoded, validate=True), media_type, name[:200])
    except ValueError:
        raise HTTPException(400, "An attachment is not valid base64.") from None
    except UsageError as error:
        raise HTTPException(413, str(error)) from None


def attachment_at(url: str, media_type: str, name: str = "") -> File:
    """A file from a data: URL. The server fetches nothing that a client names."""
    head, _, encoded = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise HTTPException(400, "An attachment must be sent as data, not as a link.")
    return attachment(encoded, media_type, name)


async def encoded(store: Store, part: Image | File) -> str:
    """The base64 of an attachment in the log."""
    return b64encode(await store.get_blob(part.blob)).decode()


def apply_edits(calls: dict[str, ToolCall], answer: ApprovalAnswered) -> bool:
    """If the approver changed the arguments of one of these calls, put in what will run, and return True."""
    request, decision = answer.request, answer.decision
    if not (decision.approved and decision.arguments and request.id in calls):
        return False
    arguments = json.dumps({**request.arguments, **decision.arguments})
    calls[request.id] = replace(calls[request.id], name=request.tool, arguments=arguments)
    return True


def shown_result(result: CallFinished) -> str:
    """What a client sees of a call's result. An approver's note is for the model alone."""
    if result.status != "ok":
        return FAILURES[result.status]
    return result.text.removeprefix(result.details.get("approval", ""))


def shown_request(request: Pending) -> dict[str, Any]:
    """What a client sees of a request that its user may answer."""
    text = request.reason if request.kind == "question" else request_text(request)
    return {"kind": request.kind, "message": text, "choices": request.choices}


def shown_failure(result: Result[Any]) -> str | None:
    """Why the run did not end well, in words for its user; None if it did. Only a guardrail's words are for them."""
    if result.stop in ("done", "needs_approval", "cancelled"):
        return None
    return result.detail if result.stop == "blocked" else FAILED
