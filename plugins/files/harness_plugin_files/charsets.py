"""Text in other encodings. The tools work on UTF-8, so such a file is converted on the way in and on the way out."""

import codecs
import re

from harness_core import ToolError

UTF8 = "utf-8"
SAMPLE = 2**18
"""The bytes at the start of a file by which its encoding is told."""
UNDECODED = "\ufffd"
CONVERT = "Convert the file to UTF-8 first, for example with iconv."
_KEEP_BYTES = "surrogateescape"


def is_utf8(data: bytes, *, whole: bool = True) -> bool:
    """Whether the data is valid UTF-8. Unless it is `whole`, it may end in the middle of a character."""
    decoder = codecs.getincrementaldecoder(UTF8)()
    try:
        for start in range(0, len(data), SAMPLE):  # In pieces, because text can take four times the memory.
            decoder.decode(data[start : start + SAMPLE])
        decoder.decode(b"", final=whole)
    except UnicodeDecodeError:
        return False
    return True


def encoding_of(data: bytes) -> str:
    """The codec of a file that starts with this data. Raises `ToolError` if it is binary."""
    start = data[:SAMPLE]
    if b"\0" not in start[:8192] and is_utf8(start, whole=len(start) < SAMPLE):
        return UTF8
    import chardet

    name = codecs.lookup(chardet.detect(start, max_bytes=SAMPLE)["encoding"] or "ascii").name
    if name == "ascii" or (b"\0" in start[:8192] and not _is_wide(name)):
        raise ToolError("The file is binary. Look at it with a command, such as `file` or `xxd`.")
    if name in ("utf-16", "utf-32"):  # With the order named, the byte order mark is kept as a character.
        return name + ("-le" if start.startswith(codecs.BOM_UTF16_LE) else "-be")
    return name.removesuffix("-sig")


def _is_wide(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def to_utf8(data: bytes, encoding: str) -> bytes:
    """The text as UTF-8. Bytes that the encoding does not define stay as they are."""
    if encoding == UTF8:
        return data
    try:
        return data.decode(encoding, _KEEP_BYTES).encode(UTF8, _KEEP_BYTES)
    except UnicodeError as error:
        raise ToolError(f"The file looks like {encoding}, but byte {error.args[2]} is not. {CONVERT}") from error


def from_utf8(edited: bytes, original: bytes, encoding: str) -> bytes:
    """The edited text in the encoding of the original. Raises `ToolError` where that could damage the file."""
    if encoding == UTF8:
        return edited
    before, after = original.decode(encoding, _KEEP_BYTES), edited.decode(UTF8, _KEEP_BYTES)
    if before.encode(encoding, _KEEP_BYTES) != original:
        raise ToolError(f"The file is not UTF-8, and saving it as {encoding} would change other text. {CONVERT}")
    # Code pages of one byte a character are too alike to tell apart, so only what the file already holds is safe.
    if len(before) == len(original) and (added := {each for each in set(after) - set(before) if not each.isascii()}):
        raise ToolError(f"The file is not UTF-8, so adding {min(added)!r} risks mixing encodings. {CONVERT}")
    try:
        return after.encode(encoding, _KEEP_BYTES)
    except UnicodeEncodeError as error:
        raise ToolError(f"The file is in {encoding}, which has no {after[error.start]!r}. {CONVERT}") from error


def may_split_a_character(data: bytes, encoding: str, old: str) -> bool:
    """Whether `old` could match the second byte of a character, if the file's encoding has been mistaken."""
    if not "@" <= old[:1] <= "~" or (encoding == UTF8 and is_utf8(data)):
        return False
    if encoding != UTF8 and len(data.decode(encoding, _KEEP_BYTES)) < len(data):  # It is read in whole characters.
        return False
    start = re.split(r"[^ -~]", old, maxsplit=1)[0].encode()
    return bool(re.search(rb"[\x81-\xfe]" + re.escape(start), data))
