"""The settings of the embedded model."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The table `local` of the settings."""

    model: str = Field(
        "unsloth/Qwen3.5-4B-GGUF/Qwen3.5-4B-Q4_K_M.gguf",
        description="What `local` alone means: a repository or a file.",
    )
    context: int = Field(16_384, ge=512, description="The window in tokens, or the model's own if that is smaller.")
    threads: int | None = Field(None, gt=0, description="Threads for llama.cpp. By default, one for each core.")
    chat_template: str | None = Field(None, description="A Jinja file to use in place of the model's own template.")
