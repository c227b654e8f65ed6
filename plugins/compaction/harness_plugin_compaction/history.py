"""`recall`: reads and searches the log, where nothing is ever cut or cleared."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from harness_core import (
    Again,
    CallFinished,
    CallMade,
    Entry,
    File,
    Image,
    Notice,
    Part,
    Prompt,
    Reply,
    Run,
    Text,
    ToolCall,
    ToolError,
    ToolResult,
    in_thread,
)
from harness_plugin_compaction.text import chars_in, spell

PAGE_TOKENS = 4000
HITS_IN_A_MESSAGE, HITS_IN_ONE_ASKED_FOR = 3, 1000
BEFORE_A_HIT, AFTER_A_HIT = 80, 160


@dataclass
class Item:
    """Something in the log that `recall` can read."""

    id: int
    label: str
    parts: list[Part]
    blob: str = ""

    async def text(self, run: Run) -> str:
        """The whole text, and after it that of each file."""
        texts = [(await run.blobs.get(self.blob)).decode() if self.blob else spell(self.parts)]
        for file in (part for part in self.parts if isinstance(part, File) and part.text_blob):
            texts.append(
                f"Text of {file.name or 'the file'}:\n{run.mask((await run.blobs.get(file.text_blob)).decode())}"
            )
        return "\n".join(texts)


def _item(entry: Entry) -> Item | None:
    match entry:
        case Prompt():
            return Item(entry.id, "user", [*entry.parts])
        case Reply():
            return Item(entry.id, "you", entry.parts)
        case CallFinished():
            return Item(entry.id, f"{entry.tool} result", [*entry.content], entry.blob)
        case Notice():
            return Item(entry.id, "notice", [Text(entry.text)])
        case Again():
            return Item(entry.id, "notice", [Text(entry.feedback)])
    return None


def _seen(run: Run) -> list[Item]:
    """All that the model has been shown on this branch, less its own use of `recall`."""
    unseen = {made.call for made in run.entries(CallMade)}
    items = []
    for entry in run.log.branch.entries:
        if isinstance(entry, CallFinished) and (entry.call in unseen or entry.tool == "recall"):
            continue
        if item := _item(entry):
            item.parts = [part for part in item.parts if not (isinstance(part, ToolCall) and part.name == "recall")]
            items.append(item)
    return items


def _named(run: Run, id: str) -> Item:
    """The item with this id: the entry number that a stub gives, or the call id that a cut result gives."""
    unseen = {made.call for made in run.entries(CallMade)}
    for entry in run.log.branch.entries:
        call = entry.call if isinstance(entry, CallFinished) else None
        if (call == id or (str(entry.id) == id and call not in unseen)) and (item := _item(entry)):
            return item
    raise ToolError(f"Nothing has the id {id[:100]!r}. Search with `query`, or list everything with no arguments.")


async def look_up(run: Run, id: str, query: str, offset: int) -> ToolResult:
    """What `recall` answers: a page of one item, or the matches of a query."""
    tokens = min(PAGE_TOKENS, max((await run.context_room() or 4 * PAGE_TOKENS) // 4, 100))
    if id and not query.strip():
        return await _page(run, _named(run, id), offset, tokens)
    items = [_named(run, id)] if id else _seen(run)
    texts = [await item.text(run) for item in items]
    lines = await in_thread(partial(_search, items, texts, query, HITS_IN_ONE_ASKED_FOR if id else HITS_IN_A_MESSAGE))
    if not lines[offset:]:
        return ToolResult(f"There are only {len(lines)} matches." if lines else "Nothing matches. Try fewer words.")
    shown = _fitting(run, "\n".join(lines[offset : offset + 200]) + "\n", tokens)
    shown = shown[: shown.rfind("\n") + 1] or f"{lines[offset]}\n"
    end = offset + shown.count("\n")
    more = f" offset={end} shows more." if end < len(lines) else ""
    return ToolResult(f"{shown}[Matches {offset + 1} to {end} of {len(lines)}.{more} recall(id, offset) reads one.]")


def _fitting(run: Run, text: str, tokens: int) -> str:
    """The start of a text, short enough that the kernel does not cut it in turn."""
    text = text[: run.harness.config.core.max_result_chars - 300]
    return text[: chars_in(run, text, tokens)]


async def _page(run: Run, item: Item, offset: int, tokens: int) -> ToolResult:
    text = await item.text(run)
    if offset and offset >= len(text):
        raise ToolError(f"It has only {len(text)} characters.")
    page = _fitting(run, text[offset:], tokens)
    if (end := offset + len(page)) < len(text):
        page += f"\n[Characters {offset} to {end} of {len(text)}. recall(id={item.id}, offset={end}) reads on.]"
    images = [part for part in item.parts if isinstance(part, Image)]
    # A file itself adds to its text only if the model can see its pages, and a large one would fill the window again.
    files = [part for part in item.parts if isinstance(part, File) and run.model.takes(part) and part.tokens <= tokens]
    return ToolResult([Text(page)] if offset else [Text(page), *images, *files])


def _search(items: list[Item], texts: list[str], query: str, most: int) -> list[str]:
    """A line for each match, oldest first: of the very phrase, then in messages that have all of its words."""
    words = [re.compile(re.escape(word), re.IGNORECASE) for word in query.split()]
    phrase = re.compile(r"\s+".join(word.pattern for word in words) or r"\A(?=.)", re.IGNORECASE | re.DOTALL)
    exact: list[str] = []
    loose: list[str] = []
    for item, text in zip(items, texts, strict=True):
        if found := list(islice(_excerpts(item, text, phrase), most)):
            exact += found
        elif len(words) > 1 and all(word.search(text) for word in words):
            loose += islice(_excerpts(item, text, max(words, key=lambda word: len(word.pattern))), most)
    return exact + loose


def _excerpts(item: Item, text: str, pattern: re.Pattern[str]) -> Iterator[str]:
    end = 0
    while end < len(text) and (found := pattern.search(text, end)):
        start, end = max(found.start() - BEFORE_A_HIT, 0), found.start() + AFTER_A_HIT
        yield f"id={item.id} offset={start} ({item.label}): {' '.join(text[start:end].split())}"
