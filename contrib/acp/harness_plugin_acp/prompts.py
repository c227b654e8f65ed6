"""An editor's content blocks as a prompt."""

from base64 import b64decode
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from acp import schema

from harness_core import File, Image, UsageError
from harness_core.frontend import fenced

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def _mention(uri: str) -> str:
    """A file as tools take it. A fragment, such as #L3:9, says which lines."""
    url = urlsplit(uri)
    if url.scheme != "file" or url.netloc not in ("", "localhost"):
        return uri
    return f"@{url2pathname(url.path)}{'#' if url.fragment else ''}{url.fragment}"


def _attachment(data: str, media_type: str | None, uri: str = "") -> Image | File:
    """An image, or a document if it is a resource, which has a `uri`."""
    try:
        decoded = b64decode("".join(data.split()), validate=True)
    except ValueError as error:
        raise UsageError(f"An attachment is not valid base64: {error}.") from error
    if uri and not Image.type_of(decoded):
        return File(decoded, media_type or "application/octet-stream", unquote(uri.rpartition("/")[2]))
    return Image.from_bytes(decoded, f"An attachment ({media_type or 'data'})")


def read_prompt(blocks: Sequence[Block]) -> tuple[str, list[str | Image | File]]:
    """What the user typed, with mentions in their places; and what they attached."""
    typed = ""
    attached: list[str | Image | File] = []
    for block in blocks:
        words = ""
        match block:
            case schema.TextContentBlock():
                words = block.text
            case schema.ResourceContentBlock():
                words = _mention(block.uri)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words = _mention(resource.uri)
                attached.append(f"\n\n{words}:\n{fenced(resource.text)}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
                attached.append(_attachment(resource.blob, resource.mime_type, resource.uri))
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                attached.append(_attachment(block.data, block.mime_type))
        typed += " " * bool(typed[-1:].strip() and words[:1].strip()) + words
    return typed, attached
