"""What a tool returned, as the entry that is logged: cut to fit the window, with the whole kept as a blob."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harness_core.contracts.store import Blobs
from harness_core.contracts.threads import in_thread
from harness_core.contracts.tools import Call, ToolResult
from harness_core.data.entries import CallFinished, Status
from harness_core.data.errors import HarnessError
from harness_core.data.messages import Content, File, Image, Text
from harness_core.engine.approval import approvers_words
from harness_core.engine.compaction import context_room
from harness_core.engine.state import RunState
from harness_core.log.masking import MASK
from harness_core.log.view import TOKENS_PER_IMAGE, estimate_tokens

ALWAYS_FITS = 1000
"""The characters that a result may have in any window."""
ROOM_FOR_THE_NOTE = 200


async def result_limit(run: RunState) -> int:
    """The characters that one result may have."""
    room = None
    with suppress(HarnessError):  # The next step reports that there is no room at all.
        room = await context_room(run)
    if room is None:
        return run.core.max_result_chars
    # A character for each token of room is a quarter of it in prose, and two thirds in the densest text.
    # The results of one reply share twice that.
    share = 2 * room // max(2, len(run.log.branch.batch))
    return min(run.core.max_result_chars, max(ALWAYS_FITS, share))


async def finished(run: RunState, call: Call, result: ToolResult) -> CallFinished:
    """The entry for a call that ran."""
    parts, whole = result.parts(), result.full_text
    text = "\n".join([part.text for part in parts if isinstance(part, Text)])
    attached = await store_images(run.blobs, [part for part in parts if not isinstance(part, Text)])
    if len(text) > ALWAYS_FITS and len(text) > (limit := await result_limit(run)):
        whole = whole or text
        text = _cut(await asyncio.to_thread(run.mask, text), limit, call.id)  # A secret cut in two could not be found.
    blob = await run.blobs.put((await asyncio.to_thread(run.mask, whole)).encode()) if whole else ""
    status: Status = "unknown" if result.unknown else "error" if result.is_error else "ok"
    text = text if text.strip() else f"(see the {attached[0].type})" if attached else "(no output)"
    state, details = run.log.branch.calls[call.id], result.details
    if words := approvers_words(state):
        details = details | {"approval": words}
    if state.by is None:
        text = words + text
    else:  # Code will read this result, so it stays as it is, and the rest goes beside it.
        details = details | {"is_json": result.is_json}
    return CallFinished(call.id, call.tool.name, status, [Text(text), *attached], details, blob)


def _cut(text: str, limit: int, call_id: str) -> str:
    """The start and the end, in whole lines unless that would lose most of either."""
    keep = (limit - ROOM_FOR_THE_NOTE) // 2
    if len(text) <= 2 * keep:  # Masking has made it shorter.
        return text
    head, tail = text[:keep], text[-keep:]
    if (line_end := head.rfind("\n")) > keep // 2:
        head = head[:line_end]
    if 0 <= (line_end := tail.find("\n")) < keep // 2:
        tail = tail[line_end + 1 :]
    after_line, lost = head.count("\n") + 1, len(text) - len(head) - len(tail)
    note = (
        f"[Cut: {lost:,} of the {len(text):,} characters of result {call_id}, after line {after_line:,}. Ask for less.]"
    )
    return f"{head}\n[...]\n{tail.rstrip()}\n{note}"


async def store_images(blobs: Blobs, parts: list[Content]) -> list[Content]:
    """The parts with the data of each image and file kept as a blob, so that the log holds only its hash.

    A file whose text holds a secret is replaced by that text, masked.
    """
    return [part if isinstance(part, Text) else await _stored(blobs, part) for part in parts]


async def _stored(blobs: Blobs, part: Image | File) -> Content:
    if part.blob and not part.data:  # It is stored already.
        return part
    if isinstance(part, File) and (image_type := Image.type_of(part.data)):
        part = Image(part.data, image_type)
    if isinstance(part, Image):
        return replace(part, blob=await blobs.put(part.data))
    text = await in_thread(partial(blobs.mask, await in_thread(part.as_text)))
    # Masking also mends half a surrogate pair, which is no reason to lose a PDF's pages.
    if text.count(MASK) > part.as_text().count(MASK):
        part = File(text.encode(), "text/plain", part.name, extracted=text)
    blob = await blobs.put(part.data)
    tokens = max(estimate_tokens(text), TOKENS_PER_IMAGE if part.media_type == "application/pdf" else 1)
    return replace(part, blob=blob, text_blob=await blobs.put(text.encode(errors="replace")), tokens=tokens)
