"""What a server's error means."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import time
from typing import Any

from harness_core.contracts.models import Failure

SIGNS: dict[Failure, str] = {
    # These two come first, because their errors quote what the user or the model wrote.
    "empty": r"tool_use_failed|malformed_(function_call|response)|unexpected_tool_call",
    "refused": r'content_filter|_policy_violation|"(bio_policy|cyber_policy|invalid_prompt|flagged_input)"',
    "overflow": r"context_length_exceeded|exceed_context_size|maximum context length|exceeds? the context window"
    r"|exceeds the available context|(longer|greater) than the (model's )?context length|prompt.(is.)?too.long"
    r"|input tokens exceed the configured limit|range of input length should be|exceeded model token limit"
    r"|prompt exceeds max length|context window exceeds limit|exceeds the maximum (number of tokens|allowed length)"
    r"|exceeded max context length|trying to keep the first \d+ tokens|exceed context limit"
    r"|maximum prompt length|reduce the length of the messages|input is too long|input tokens exceeded"
    r"|longer than the maximum model length|context size has been exceeded|max_prompt_tokens_exceeded"
    r"|`max_new_tokens` must be <="
    r"|request too large for .{0,200}tokens per min",  # No wait makes room for a request above the whole limit.
    "quota": r"insufficient_quota|billing_(hard_limit|error)|credit.balance.(exhausted|is too low)|payment_required"
    r"|(spend|usage)_limit_(exceeded|reached)|exceeded_current_quota|reached your specified"
    r"|request too large for .{0,200}tokens per day",
    "too_large": r"request_too_large|request entity too large",
    "auth": r"invalid_api_key|authentication_error|api.key.(not valid|invalid)",
    "not_found": r"model_not_found|model not exist",
    "invalid": r'image input is not supported|"code":"(data_residency_mismatch|\w*image\w*)"',
    "rate_limit": r"rate_limit",
}
"""Words that say what an error is, whichever server passes it on. The first that match decide."""
STATUSES: dict[int, Failure] = {
    401: "auth", 402: "quota", 403: "auth", 404: "not_found", 408: "server", 409: "server", 413: "too_large",
    429: "rate_limit",
}  # fmt: skip
WINDOW = (
    r'(?:"n_ctx":|maximum context length is |tokens > |input length should be \[1, |model token limit: '
    r"|maximum prompt length is |maximum model length of |exceeds the limit of |must be <= |\(TPM\): Limit "
    r"|context limit: \d+ \+ \d+ > |configured limit of "
    r"|tokens allowed \(|(?:context|allowed) length (?:of only |of |\())(\d{3,})"
)
TOOL_INDEX = (r"function_?declarations\[(\d+)", r"\btools(?:\.|\[)(\d+)")
"""Where an error points at a tool. The first that matches decides."""
DETAILS = (("metadata", "raw"), ("metadata", "reasons"), ("misalignment", "detailed_explanation"))
"""Where an error says more than its message."""


def said(body: Any) -> str:
    """The sentence in an error's body, however it is wrapped."""
    if isinstance(body, list) and body:
        return said(body[0])
    if isinstance(body, dict):
        for key in ("error", "message", "detail", "base_resp", "status_msg"):
            if body.get(key):
                more = [body[outer].get(inner) for outer, inner in DETAILS if isinstance(body.get(outer), dict)]
                return " ".join([said(body[key]), *map(str, filter(None, more))])
    return body if isinstance(body, str) else json.dumps(body)


def retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that a server asks for, in a header or, as Google does, in the error's JSON."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time())
    found = re.search(r'"retryDelay":"(\d+(?:\.\d+)?)s"', body)
    return float(found[1]) if found else None


def refused_tool(message: str, aliases: Sequence[str]) -> str | None:
    """The tool that an error is about, of those that were sent in this order."""
    if named := re.search(r"schema for (?:function|tool) ['\"`]([\w-]+)", message, re.IGNORECASE):
        return named[1] if named[1] in aliases else None
    found = next(filter(None, (re.search(pattern, message, re.IGNORECASE) for pattern in TOOL_INDEX)), None)
    return aliases[int(found[1])] if found and int(found[1]) < len(aliases) else None


class StreamFault(Exception):
    """Raised by a `Reader`, with the error that a server sent under status 200."""
