"""Decides on another iteration, and sets up its context."""

from harness_core import Again, Message, Prompt, Reply, Run, notice_message
from harness_plugin_loop.checks import CHEAPEST_FIRST
from harness_plugin_loop.history import last_of_kind, shortened, since_the_prompt
from harness_plugin_loop.settings import Settings

REPORTS, REPORT_CHARS = 5, 1200


async def evaluate(settings: Settings, run: Run, answer: str) -> Again | None:
    """The feedback of the first check that is not content, or None if all are."""
    mode = last_of_kind(run, "modes.changed")
    if mode.get("read_only"):
        if mode["by"] == "user":
            return None
        # Or a model could end any task as done, just by switching to plan mode.
        return Again(f"The task cannot be finished in {mode['mode']} mode. Ask to leave it with set_mode.")
    for check in CHEAPEST_FIRST:
        if feedback := await check(settings, run, answer):
            if settings.fresh_context:
                run.replace_view([*_prompts(run), notice_message(_progress(run), "loop")], "loop")
            return Again(feedback)
    return None


def _prompts(run: Run) -> list[Message]:
    """The conversation as it was when this turn began, and what the user has said since."""
    said = [entry.id for entry in since_the_prompt(run) if isinstance(entry, Prompt)]
    start = next((place for place, message in enumerate(run.view) if message.entry in said), 0)
    return run.view[:start] + [message for message in run.view[start:] if message.entry in said]


def _progress(run: Run) -> str:
    reports, answer = [], ""
    for entry in since_the_prompt(run):
        if isinstance(entry, Reply):
            answer = shortened(entry.text, REPORT_CHARS)
        elif isinstance(entry, Again):
            reports.append(f"{answer}\nThe check said: {shortened(entry.feedback, REPORT_CHARS // 3)}")
    numbered = [f"Iteration {number}: {report}" for number, report in enumerate([*reports, answer], 1)]
    start = "You are starting again with a fresh context. What you changed is still in place. Your reports so far:"
    return "\n\n".join([start, *numbered[-REPORTS:]])
