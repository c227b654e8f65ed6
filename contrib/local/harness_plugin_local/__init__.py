"""A model on this machine, with no key and no server to set up: `--model local`."""

from harness_core import Config, Model, ModelAdapter, ModelSpec, UsageError, hookimpl
from harness_plugin_local.settings import Settings


class Adapter(ModelAdapter):
    """Claims `local` and GGUF files."""

    vendors = ("local",)

    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings, self._config = settings, config

    def claim(self, spec: ModelSpec) -> str | None:
        # With a URL, these are names that someone's own server gave its model.
        is_ours = spec.name == "local" or spec.name.lower().endswith(".gguf")
        return "local" if is_ours and not spec.base_url else None

    async def connect(self, spec: ModelSpec) -> Model:
        from harness_plugin_local.model import start

        if spec.base_url:
            raise UsageError(f"local:{spec.name} runs here, so it takes no base URL. Unset that, or drop `local:`.")
        name = self._settings.model if spec.name == "local" else spec.name
        return await start(name, self._settings, self._config.workspace)


@hookimpl
def harness_model_adapters(settings: Settings, config: Config) -> list[ModelAdapter]:
    return [Adapter(settings, config)]
