"""Gemini through its native API, at Google AI Studio or on Vertex."""

from typing import TYPE_CHECKING

from pydantic import Field

from harness_core import Model, ModelAdapter, ModelSpec, PluginSettings, hookimpl, lazy_exports

if TYPE_CHECKING:
    from harness_plugin_gemini.model import GeminiModel

__all__ = ["GeminiModel"]
__getattr__ = lazy_exports(__name__, GeminiModel="model")


class Settings(PluginSettings):
    """The `gemini` table."""

    hosted_search: bool = Field(False, description="Offer Google Search.")
    idle_timeout: float = Field(300, gt=0, description="Seconds that a reply may be silent.")


class Adapter(ModelAdapter):
    """Answers only to its prefixes, so installing it moves no `gemini-*` model off the compatible endpoint."""

    vendors = ("google", "google-vertex")

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def connect(self, spec: ModelSpec) -> Model:
        from harness_plugin_gemini.endpoint import connect
        from harness_plugin_gemini.model import GeminiModel

        endpoint, variable = await connect(spec)
        model = GeminiModel(spec.name, endpoint, **self._settings.model_dump())
        model.key_variable = variable
        return model


@hookimpl
def harness_model_adapters(settings: Settings) -> list[ModelAdapter]:
    return [Adapter(settings)]
