"""What a server's error means."""

import json
from collections.abc import Mapping
from contextlib import suppress
from time import time
from typing import Any

from harness_core.contracts.models import Failure

SIGNS: dict[Failure, str] = {
    "overflow": r"context_length_exceeded|exceed_context_size|maximum context length|exceeds? the context window"
    r"|exceeds the available context|(longer|greater) than the (model's )?context length|prompt.(is.)?too.long"
    r"|input tokens exceed the configured limit|range of input length should be|exceeded model token limit"
    r"|prompt exceeds max length|context window exceeds limit|exceeds the maximum (number of tokens|allowed length)"
    r"|exceeded max context length|trying to keep the first \d+ tokens|exceed context limit",
    "quota": r"insufficient_quota|billing_(hard_limit|error)|credit.balance.(exhausted|is too low)|payment_required"
    r"|(spend|usage)_limit_(exceeded|reached)|exceeded_current_quota|reached your specified",
    "too_large": r"request_too_large|request entity too large",
    "auth": r"invalid_api_key|authentication_error|api.key.(not valid|invalid)",
    "not_found": r"model_not_found|model not exist",
    "refused": r"content_filter|content_policy_violation",
    "invalid": r"image input is not supported",
    "rate_limit": r"rate_limit",
}
"""Words that say what an error is, whichever server passes it on. The first that match decide."""
STATUSES: dict[int, Failure] = {
    401: "auth", 402: "quota", 403: "auth", 404: "not_found", 408: "server", 409: "server", 413: "too_large",
    429: "rate_limit",
}  # fmt: skip
WINDOW = (
    r'(?:"n_ctx":|maximum context length is |tokens > |input length should be \[1, |model token limit: '
    r"|configured limit of |tokens allowed \(|(?:context|allowed) length (?:of only |of |\())(\d{3,})"
)


def said(body: Any) -> str:
    """The sentence in an error's body, however it is wrapped."""
    if isinstance(body, list) and body:
        return said(body[0])
    if isinstance(body, dict):
        for key in ("error", "message", "detail", "base_resp", "status_msg"):
            if body.get(key):
                upstream = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
                return f"{said(body[key])} {upstream or ''}"
    return body if isinstance(body, str) else json.dumps(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time())
    return None


class StreamFault(Exception):
    """Raised by a `Reader`, with the error that a server sent under status 200."""
