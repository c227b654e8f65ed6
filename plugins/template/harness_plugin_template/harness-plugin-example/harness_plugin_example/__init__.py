"""A plugin with one tool and one setting."""

from pydantic import Field

from harness_core import PluginSettings, Tool, hookimpl, tool


class Settings(PluginSettings):
    """Set in the table `[example]` of a configuration file, or with `--set example.greeting=Hi`."""

    greeting: str = Field("Hello", description="The word that a greeting starts with.")


@hookimpl
def harness_tools(settings: Settings) -> list[Tool]:
    @tool(effect="read")
    def greet(name: str) -> str:
        """Write a greeting for someone."""
        return f"{settings.greeting}, {name}!"

    return [greet]
