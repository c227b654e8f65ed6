"""What counts as done."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from harness_core import Flag, NotRemembered, PluginSettings, Run, UsageError

SHELL = "run_shell"
CHECKING = "loop.checking"
"""In `run.state` while the user's command is being run: the arguments of that call."""


def require_shell(run: Run) -> None:
    """Raise unless the agent that takes the next step has the tool that `--until` needs."""
    if SHELL not in run.tools:
        whose = "" if run.agent.only_tools is None else f", among the tools of {run.agent.name!r}"
        raise UsageError(f"--until needs the tool {SHELL}, which the shell plugin brings{whose}.")


class Settings(PluginSettings):
    """The `[loop]` table."""

    model_config = {"str_strip_whitespace": True}

    until: Annotated[str, Flag("--until", "COMMAND")] = Field("", description="Go on until this command exits with 0.")
    until_timeout: int = Field(600, gt=0, description="Seconds for that command.")
    marker: str = Field("", description="Go on until the answer ends with this word, such as DONE.")
    todos: bool = Field(False, description="Go on while todos are open.")
    judge: bool = Field(False, description="Go on until a model finds the task done.")
    criteria: str = Field("", description="What the judge checks beside the task. Setting it turns the judge on.")
    judge_model: str | None = Field(None, description="The judge, if not the run's own model.")
    check: Annotated[SkipJsonSchema[Callable[[str], object]] | None, NotRemembered] = Field(
        None, description="A function of the answer: True or None if it is done, else False or feedback."
    )
    finish_check: bool | None = Field(
        None,
        description="Remind the model once of untested code and open todos. By default, where commands run unasked.",
    )
    fresh_context: bool = Field(
        False, description="Start each iteration from the prompt and a progress note, not the whole conversation."
    )

    @property
    def chosen(self) -> bool:
        """Whether any evaluator is asked for."""
        return any((self.until, self.marker, self.todos, self.judge, self.criteria, self.check))
