"""What a mode is, and which there are."""

from typing import Annotated, Self, get_args

from pydantic import Field, field_validator, model_validator

from harness_core import Effect, Flag, PluginSettings


class Mode(PluginSettings):
    """What the agent is told, and may do, in one mode."""

    description: str = Field("", description="What the mode is for, in a few words.")
    instructions: str = Field("", description="What the model is told while the mode is on.")
    effects: list[Effect] = Field(list(get_args(Effect)), description="What calls may do in it.")

    @property
    def permitted(self) -> set[Effect]:
        """Todos, notes and questions are always possible, and so is asking to leave the mode."""
        return {"session", *self.effects}


BUILT_IN = {
    "execute": Mode.model_construct(description="Do the work.", instructions="Carry out the task."),
    "plan": Mode.model_construct(
        description="Read and plan, and change nothing.",
        instructions=(
            "Study the task, and ask the user about what only they can decide. Then call set_mode with "
            '"execute" and your whole plan. The work starts once the user has approved it.'
        ),
        effects=["read", "session"],
    ),
}


class Settings(PluginSettings):
    """The table `modes` of the settings."""

    mode: Annotated[str, Flag("--mode", "NAME")] = Field(
        "execute", description="The mode to work in: execute, plan, or one of your own."
    )
    define: dict[str, Mode] = Field(
        {},
        description="Your own modes, or changes to built-in ones: `description`, `instructions`, `effects`.",
    )
    ask_user: bool = Field(True, description="Whether the model may ask the user questions.")

    @property
    def available(self) -> dict[str, Mode]:
        """Every mode by name, for a front end to list."""
        modes = BUILT_IN | self.define
        for name in BUILT_IN.keys() & self.define.keys():
            # So that new instructions for plan mode do not also permit every effect in it.
            changes = {field: getattr(modes[name], field) for field in modes[name].model_fields_set}
            modes[name] = BUILT_IN[name].model_copy(update=changes)
        return modes

    @field_validator("mode")
    @classmethod
    def _lower_name(cls, name: str) -> str:
        return name.strip().lower()

    @field_validator("define")
    @classmethod
    def _lower_names(cls, modes: dict[str, Mode]) -> dict[str, Mode]:
        for name in modes:
            if len(name.split()) != 1:
                raise ValueError(f"a mode's name is one word, not {name!r}")
        return {name.strip().lower(): mode for name, mode in modes.items()}

    @model_validator(mode="after")
    def _mode_exists(self) -> Self:
        if self.mode not in self.available:
            raise ValueError(self.unknown(self.mode).rstrip("."))
        return self

    def unknown(self, name: str) -> str:
        """The error message for a name that is no mode, with the names that are."""
        return f"There is no mode {name!r}. The modes are: {', '.join(self.available)}."
