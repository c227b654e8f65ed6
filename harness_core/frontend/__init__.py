"""A toolkit for front ends, such as a terminal or an editor. The kernel itself never imports it."""

from harness_core.frontend.answers import Ask, Asker, Option, options, read_answer
from harness_core.frontend.display import (
    DEFERRED,
    STATUS_WORDS,
    WITHDRAWN,
    call_line,
    call_subject,
    failure_line,
    fenced,
    request_notes,
    request_subjects,
    request_text,
    request_title,
    usage_text,
    without_padding,
)
from harness_core.frontend.models import model_name, served_models, switch_model
from harness_core.frontend.opening import NO_MODEL, discover, latest_session, load_app, open_harness
from harness_core.frontend.slash import COMMAND, SlashCommands

__all__ = [
    "COMMAND",
    "DEFERRED",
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
    "fenced",
    "latest_session",
    "load_app",
    "model_name",
    "open_harness",
    "options",
    "read_answer",
    "request_notes",
    "request_subjects",
    "request_text",
    "request_title",
    "served_models",
    "switch_model",
    "usage_text",
    "without_padding",
]
