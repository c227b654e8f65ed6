"""MCP's content blocks as the kernel's."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

from harness_core import File, Image, Text, UsageError, is_pdf


def _binary(encoded: str, media_type: str, name: str) -> Text | Image | File:
    data = b""
    with suppress(ValueError):
        data = b64decode(encoded)
    with suppress(UsageError):
        return File(data, name=name.rpartition("/")[2]) if is_pdf(data) else Image.from_bytes(data)
    if data and (media_type.startswith("text/") or media_type.endswith(("json", "xml"))):
        return Text(data.decode(errors="replace"))
    return Text(f"[{name}: {len(data):,} bytes of {media_type or 'binary data'}, which cannot be shown]")


def resource_part(resource: dict[str, Any]) -> Text | Image | File:
    """A resource's content as a part of a result."""
    if "text" in resource:
        return Text(resource["text"])
    return _binary(resource.get("blob", ""), resource.get("mimeType", ""), resource.get("uri", ""))


def resource_line(resource: dict[str, Any]) -> str:
    """A resource as one line of a listing."""
    about = ": ".join(filter(None, [resource.get("name"), " ".join(resource.get("description", "").split())[:200]]))
    return f"{resource.get('uri') or resource.get('uriTemplate')} ({about})"


def block_parts(block: dict[str, Any]) -> list[Text | Image | File]:
    """One block of a server's content as parts of a result."""
    match block.get("type"):
        case "text":
            return [Text(block["text"])]
        case "image" | "audio":
            return [_binary(block["data"], block["mimeType"], block["type"])]
        case "resource":
            return [Text(f"Resource {block['resource']['uri']}:"), resource_part(block["resource"])]
        case "resource_link":
            return [Text(f"Resource {resource_line(block)}")]
    return [Text(json.dumps(block, ensure_ascii=False))]


def _repeats(structured: Any, text: str) -> bool:
    """Servers are asked to send structured results as text too, and many wrap a lone value in an object."""
    said: list[Any] = [text]
    with suppress(ValueError):
        said.append(json.loads(text))
    return structured in said or (isinstance(structured, dict) and any([*structured.values()] == [s] for s in said))


def result_parts(result: dict[str, Any]) -> list[Text | Image | File]:
    """A tool's result, with its structured content unless the text repeats that."""
    blocks, structured = result.get("content", []), result.get("structuredContent")
    parts = [part for block in blocks for part in block_parts(block)]
    texts = [part.text for part in parts if isinstance(part, Text)]
    is_new = structured not in (None, {"content": blocks}) and not any(_repeats(structured, text) for text in texts)
    return [*parts, Text(json.dumps(structured, ensure_ascii=False))] if is_new else parts or [Text("")]
