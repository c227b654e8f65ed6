"""The text of a PDF."""

import io
import logging

from harness_core.data.errors import ToolError, explain

MAX_COMMANDS_MB = 20

# Without a handler, pypdf's remarks on a damaged file would be printed over the user's terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def is_pdf(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a PDF."""
    return start.startswith(b"%PDF-")


def pdf_text(content: bytes) -> str:
    """The text of each page, under its number. It blocks, and raises `ToolError` if there is no text to be had."""
    from pypdf import PdfReader

    try:
        pages, size = PdfReader(io.BytesIO(content)).pages, 0
        for page in pages:  # Decompressing a page's commands is quick, and following them is slow.
            size += 0 if (commands := page.get_contents()) is None else len(commands.get_data())
            if size > MAX_COMMANDS_MB * 10**6:
                raise ToolError(f"The PDF has more than {MAX_COMMANDS_MB} MB of drawing commands, which is the limit.")
        texts = [page.extract_text().strip() for page in pages]
    except (ToolError, MemoryError):
        raise
    except Exception as error:
        raise ToolError(f"The PDF cannot be read: {explain(error)}") from error
    if not any(texts):
        raise ToolError("The PDF holds no text. It may be a scan.")
    return "\n\n".join(f"[Page {number}]\n{text}" for number, text in enumerate(texts, 1))
