"""The process in which documents are turned into text, so that the work can be limited and ended.

Each job on its input is a line of JSON and then the document's bytes. Each answer is its length, and then JSON.
"""

import json
import math
import signal
import sys
from contextlib import suppress
from typing import Any

from harness_core import ToolError, explain
from harness_plugin_web.extraction import extract

MEMORY_MB = 500
MAX_TEXT_CHARS = 20_000_000


def _limit_memory() -> None:
    with suppress(ImportError, ValueError, OSError):  # Not every system has the limit, and it may be lower already.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MB * 10**6, MEMORY_MB * 10**6))


def _end_after(seconds: float) -> None:
    """The harness ends a job that takes too long. This is for when the harness itself was killed. 0 is never."""
    if sys.platform != "win32":
        signal.alarm(math.ceil(min(seconds, 10**6)))


def _answer(job: dict[str, Any], content: bytes) -> dict[str, Any]:
    try:
        document = extract(content, job["content_type"], job["url"])
    except MemoryError:
        return {"error": f"Reading the text needs more than {MEMORY_MB} MB of memory, which is the limit."}
    except ToolError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"The text cannot be read: {explain(error)}"}
    if len(document.text) > MAX_TEXT_CHARS:
        return {"error": f"The text has more than {MAX_TEXT_CHARS:,} characters, which is the limit."}
    return vars(document)


def main() -> None:
    """Answer jobs until the input ends."""
    _limit_memory()
    jobs, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr  # What a library prints must not pass for an answer.
    while line := jobs.readline():
        job = json.loads(line)
        _end_after(job["seconds"] + 1)
        answer = json.dumps(_answer(job, jobs.read(job["size"]))).encode()
        _end_after(0)
        answers.write(b"%d\n%s" % (len(answer), answer))
        answers.flush()


if __name__ == "__main__":
    main()
