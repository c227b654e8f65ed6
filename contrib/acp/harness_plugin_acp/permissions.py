"""A pending call as a permission request: what the editor shows, and what each of its buttons decides."""

from dataclasses import replace
from typing import Literal, NamedTuple

from acp import schema

from harness_core import Decision, Pending, printable
from harness_core.frontend import request_notes, request_subjects, request_title
from harness_plugin_acp.content import CallContent, shown, shown_diff

SIMILAR_LABELS: dict[Literal["session", "always"], str] = {
    "session": "Allow similar {} for this session",
    "always": "Always allow similar {}",
}


class Choice(NamedTuple):
    """A button."""

    label: str
    kind: schema.PermissionOptionKind
    decision: Decision | None
    """None leaves the request pending."""


def choices(request: Pending) -> dict[str, Choice]:
    """A request's buttons, by the id that the editor sends back."""
    if request.kind == "question":
        given = {
            f"choice-{number}": Choice(printable(choice), "allow_once", Decision(True, choice))
            for number, choice in enumerate(request.choices, 1)
        }
        return given | {"other": Choice("Type another answer", "reject_once", None)}
    standing = {
        "session": Choice("Allow for this session", "allow_always", Decision(True, scope="session")),
        "always": Choice("Always allow", "allow_always", Decision(True, scope="always")),
    }
    kind = "commands" if request.action.command else "calls"
    similar = {
        f"similar-{scope}": Choice(label.format(kind), "allow_always", Decision(True, scope=scope, similar=True))
        for scope, label in SIMILAR_LABELS.items()
    }
    return {
        "once": Choice("Allow", "allow_once", Decision(True)),
        **(standing if request.offer else {}),
        **(similar if request.similar_offer else {}),
        "deny": Choice("Deny", "reject_once", Decision(False)),
    }


def request_content(request: Pending) -> list[CallContent]:
    """All that the user is asked to agree to. A call's title may be shortened, and this is not."""
    action, diff = request.action, []
    subjects = request_subjects(request)
    if request.kind != "question" and action.effect == "write" and len(action.paths) == 1 and action.preview:
        diff = shown_diff(action.paths[0], action.preview)
        subjects = request_subjects(replace(request, arguments={}, action=replace(action, preview="")))
    return shown("\n".join([request_title(request), *subjects, *request_notes(request)])) + diff
