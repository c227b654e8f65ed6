"""A toolkit for front ends, such as a terminal or an editor. The kernel itself never imports it."""

from harness_core.frontend.answers import Ask, Asker, Option, options, read_answer
from harness_core.frontend.display import (
    STATUS_WORDS,
    WITHDRAWN,
    call_line,
    call_subject,
    failure_line,
    request_notes,
    request_subjects,
    request_text,
    request_title,
    usage_text,
    without_padding,
)
from harness_core.frontend.opening import NO_MODEL, discover, latest_session, load_app, open_harness
from harness_core.frontend.slash import COMMAND, SlashCommands

__all__ = [
    "COMMAND",
    "NO_MODEL",
    "STATUS_WORDS",
    "WITHDRAWN",
    "Ask",
    "Asker",
    "Option",
    "SlashCommands",
    "call_line",
    "call_subject",
    "discover",
    "failure_line",
    "latest_session",
    "load_app",
    "open_harness",
    "options",
    "read_answer",
    "request_notes",
    "request_subjects",
    "request_text",
    "request_title",
    "usage_text",
    "without_padding",
]
