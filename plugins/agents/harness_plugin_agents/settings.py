"""The roster's form, and the limits."""

from typing import Any

from pydantic import AliasChoices, ConfigDict, Field, InstanceOf, field_validator
from pydantic.json_schema import SkipJsonSchema

from harness_core import Model, PluginSettings
from harness_plugin_agents.tool_names import split

MAX_TOOLS = 500


class Agent(PluginSettings):
    """One member of the roster."""

    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(description="What the model calls it.")
    description: str = Field("", description="When to use it. The model that delegates reads this.")
    instructions: str = Field(
        "", validation_alias=AliasChoices("instructions", "system_prompt", "prompt"), description="Its system text."
    )
    tools: list[Any] | None = Field(
        None,
        validation_alias=AliasChoices("tools", "tool_names"),
        description="Names of its parent's tools, or in code, functions. By default, all that its parent has.",
    )
    disallowed_tools: list[str] = Field([], description="Names of tools to leave out.")
    read_only: bool = Field(False, description="Whether it may only read, as in plan mode.")
    model: str | SkipJsonSchema[InstanceOf[Model]] | None = Field(None, description="If not its parent's.")
    max_steps: int | None = Field(None, gt=0, description="Model calls for one task, if fewer than its parent's.")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        name = "-".join(name.lower().split())
        if not 0 < len(name) <= 64 or not all(letter.isalnum() or letter in "-_.:" for letter in name):
            raise ValueError(f"an agent's name is 1 to 64 letters, digits and hyphens, not {name[:80]!r}")
        return name

    @field_validator("tools", "disallowed_tools", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str):
            value = split(value)
        if isinstance(value, list) and len(value) > MAX_TOOLS:
            raise ValueError(f"an agent lists at most {MAX_TOOLS} tools")
        if isinstance(value, list) and any(item is None or isinstance(item, dict | list | int) for item in value):
            raise ValueError("each tool is a name or, in code, a function")
        return value


class Settings(PluginSettings):
    """The table `agents` of the settings."""

    roster: list[Agent] = Field([], description="Agents to delegate to: name, description, instructions, tools, model.")
    paths: list[str] = Field([], description="YAML or Markdown files of more agents, or folders of such files.")
    usual_folders: bool = Field(True, description="Whether to look in the workspace's and the user's agent folders.")
    models: dict[str, str] = Field({}, description="What a roster's short model names, such as haiku, stand for.")
    max_depth: int = Field(2, ge=1, le=8, description="Levels of agents below the root.")
    max_running: int = Field(10, ge=1, description="Tasks that work at once on each level of a tree. Others queue.")
    max_tasks: int = Field(100, ge=1, description="Unfinished tasks that one agent may have.")
    report_chars: int = Field(8000, ge=200, description="A longer report is cut in its notice, and can be read whole.")
