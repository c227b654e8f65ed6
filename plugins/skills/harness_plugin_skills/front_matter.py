"""Reads a Markdown file with front matter. People write that by hand, and often it is not quite YAML."""

import re
import textwrap
from contextlib import suppress
from itertools import islice
from pathlib import Path

__all__ = ["BadFile", "field_value", "front_matter", "optional_front_matter", "read_text"]

MAX_BYTES = 1_000_000
MAX_VALUE = 16_384
FRONT_MATTER = re.compile(r"\s*-{3,}[ \t]*\n(.*?)^(?:-{3,}|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:(?!//)""", re.MULTILINE)
COMMENT = re.compile(r"(?:^|[ \t])#(?:[ \t].*)?$|^#.*$", re.MULTILINE)


class BadFile(Exception):
    """A file that cannot be used. The message is the cause."""


def read_text(path: Path) -> str:
    """The file's text, or `BadFile`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadFile(f"it is larger than {MAX_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadFile("it is not UTF-8 text") from error
    except OSError as error:
        raise BadFile(error.strerror) from error


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """The raw text of each key, for `field_value`, and the body."""
    if not (found := FRONT_MATTER.match(text)):
        raise BadFile("it does not begin with front matter between two lines of ---")
    # Each key by itself, so that a fault in one that we do not use harms nothing.
    pieces = KEY.split(textwrap.dedent(found[1]))
    fields = {key.lower(): raw for key, raw in zip(pieces[1::2], pieces[2::2], strict=True)}
    return fields, text[found.end() :].strip()


def optional_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The same, for a file that may be all body."""
    return front_matter(text) if FRONT_MATTER.match(text) else ({}, text.strip())


def field_value(raw: str) -> str:
    """Quoted and block text is YAML's to read. The rest is taken as written, colons, brackets and "#12" too."""
    if raw.lstrip().startswith(('"', "'", ">", "|")):
        raw = raw[:MAX_VALUE]
        if (value := _yaml_text(raw)) is not None:
            return " ".join(value.split())
        raw = re.sub(r"""^\s*(?:[>|][+-]?|(["'])((?:(?!\1\s).)*)\1\s*$)""", r"\2", raw, count=1, flags=re.DOTALL)
    return " ".join(COMMENT.sub("", raw).split())


def _yaml_text(raw: str) -> str | None:
    """The text that YAML makes of a value. Nothing after it is parsed, since that could be very costly."""
    import yaml

    events = yaml.parse(f"value: {raw}", getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    with suppress(yaml.YAMLError):
        # The stream, the document and the mapping start, and then come the key, the value and what follows it.
        *_, value, _following = islice(events, 6)
        if isinstance(value, yaml.ScalarEvent):
            return str(value.value)
    return None
