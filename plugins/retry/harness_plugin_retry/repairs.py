"""Takes out of a request what a server rejects, which would otherwise fail every later request."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness_core import Alert, File, Image, Message, ModelError, ModelRequest, Part, Run, Text

BAD_SEAL = (
    r"signature|encrypted.(content|index)|cannot be modified|bound to a different conversation|item_conflict"
    r"|server_tool_use|srvtoolu_|web_search_tool_result|citations|type 'reasoning'|'reasoning' item|item with id"
)
"""How servers word an error about the signed reasoning or the hosted searches in a request."""
BAD_FILE = r"\bpdf|\bdocument|\bfile(s|_data|name)?\b|input_file"
MAX_REFUSED_TOOLS = 3
"""When more are refused, the fault is unlikely to be theirs, and the run should not go on as if it had tools."""


def without_refused_tools(run: Run, request: ModelRequest) -> ModelRequest:
    """The request without the tools that its model has refused in this run."""
    refused = run.state.get((__name__, request.model))
    return replace(request, tools=[tool for tool in request.tools if tool.name not in refused]) if refused else request


def repaired(run: Run, request: ModelRequest, error: ModelError) -> ModelRequest | None:
    """A request that may pass where this one failed, or None. The user is told what changed."""
    if error.remedy:
        run.emit(Alert(f"For {request.model.name}, {error.remedy} from now on. {error}"))
        return request
    if error.tool:
        return _without_tool(run, request, error, error.tool)
    said = re.sub(rf"\b{re.escape(request.model.name)}\b", "", str(error)) if error.kind == "invalid" else ""
    repairs: list[tuple[str, str, Callable[[Run, ModelRequest], list[Message]]]] = [
        (BAD_FILE, "Documents were replaced by their text in", _files_as_text),
        (r"\bimage", "Some images were taken out of", _without_older_images),
        (BAD_SEAL, "The model's earlier reasoning and searches were taken out of", _unsealed),
    ]
    for sign, what, repair in repairs:
        applies = re.search(sign, said, re.IGNORECASE) or (error.kind == "too_large" and repair is not _unsealed)
        if applies and (messages := repair(run, request)) != list(request.messages):
            run.emit(Alert(f"{what} the conversation. {error}"))
            if request.messages is run.view and not run.log.branch.batch:
                run.replace_view(messages, "retry")
                return replace(request, messages=run.view)
            return replace(request, messages=messages)
    return None


def _without_tool(run: Run, request: ModelRequest, error: ModelError, tool: str) -> ModelRequest | None:
    refused: set[str] = run.state.setdefault((__name__, request.model), set())
    if len(refused) >= MAX_REFUSED_TOOLS or len(request.tools) == 1:
        return None
    refused.add(tool)
    run.emit(Alert(f"The run goes on without one tool. {error}"))
    run.notice(f"The tool {tool} is not available: the model's server refuses its definition.", "retry")
    return without_refused_tools(run, request)


def _unsealed(run: Run, request: ModelRequest) -> list[Message]:
    return [m.for_vendor("") if any(getattr(p, "opaque", None) for p in m.parts) else m for m in request.messages]


def _files_as_text(run: Run, request: ModelRequest) -> list[Message]:
    def swapped(part: Part) -> Part:
        return Text(run.mask(part.as_part().text)) if isinstance(part, File) and request.model.takes(part) else part

    return _with_parts(request.messages, File, swapped)


def _without_older_images(run: Run, request: ModelRequest) -> list[Message]:
    """The older half of the images, and at least one, give way to a note."""
    to_drop = (sum(isinstance(part, Image) for message in request.messages for part in message.parts) + 1) // 2

    def swapped(part: Part) -> Part:
        nonlocal to_drop
        if not isinstance(part, Image) or not to_drop:
            return part
        to_drop -= 1
        return Text(f"[Image {part.blob[:12]} was left out, because the server would not take it. You cannot see it.]")

    return _with_parts(request.messages, Image, swapped)


def _with_parts(messages: Sequence[Message], kind: type, swapped: Callable[[Part], Part]) -> list[Message]:
    return [replace(m, parts=[*map(swapped, m.parts)]) if kind in map(type, m.parts) else m for m in messages]
