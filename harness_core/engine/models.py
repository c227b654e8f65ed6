"""Turns the names of models into connections, and keeps each key with its own endpoint."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace

from harness_core.contracts.models import Model, ModelAdapter, ModelSpec
from harness_core.data.errors import UsageError
from harness_core.log.masking import Redactor
from harness_core.settings.plugins import Plugins

MAX_IDLE_KEYS = 32
"""Of the keys that runs brought along and no run uses now, how many keep their connections."""


@dataclass(frozen=True)
class RunKey:
    """A run's own key, and the model that it is for."""

    model: str
    secret: str = field(repr=False)


class Models:
    """The models of one harness, which is where `harness.models` leads."""

    def __init__(self, plugins: Plugins, redactor: Redactor) -> None:
        self._plugins = plugins
        self._core = plugins.config.core
        self._redactor = redactor
        self._connected: dict[tuple[str, RunKey | None], Model] = {}
        self._windows: dict[Model, int | None] = {}
        self._users: dict[RunKey, int] = {}
        """How many runs use each key, the least recently used first."""
        self._lock = asyncio.Lock()

    async def connect(self, name: str | Model | None = None, key: RunKey | None = None) -> Model:
        """A model by name; by default, the configured one. The same name gives the same connection.

        Another model shares the configured URL and key, unless it is of another vendor.
        """
        name = name or self._core.model
        if isinstance(name, Model):
            return name
        if not name:
            self._adapters()
            raise UsageError("No model is set. Pass --model, or set HARNESS_MODEL.")
        # All runs share a model that does not use their key. For a local model, a connection is a whole server.
        # With no model configured, though, nothing says which vendor the configured key may go to.
        if key and self._core.model and not self._goes_with(name, key.model):
            key = None
        if (name, key) not in self._connected:
            async with self._lock:
                if (name, key) not in self._connected:
                    self._connected[name, key] = await self._connect(name, key)
        return self._connected[name, key]

    async def _connect(self, name: str, run_key: RunKey | None) -> Model:
        core = self._core
        adapter, spec, _ = self._choose(name, core.base_url)
        owner = core.model if core.base_url else self._plugins.config.model_of_key
        owner = run_key.model if run_key else owner
        if owner and not self._goes_with(name, owner):
            return await adapter.connect(replace(spec, base_url=None))
        key = run_key.secret if run_key else core.api_key.get_secret_value() if core.api_key else None
        variable = "HARNESS_API_KEY" if key and key == os.environ.get("HARNESS_API_KEY") else None
        if not key and (variable := core.api_key_env) and not (key := os.environ.get(variable)):
            raise UsageError(f"The key is expected in {variable}, which is not set.")
        if not run_key:
            self._redactor.add(key)
        model = await adapter.connect(replace(spec, api_key=key))
        model.key_variable = model.key_variable or variable
        return model

    def _goes_with(self, name: str, owner: str) -> bool:
        """Whether a model may use the URL and the key that were given for the model `owner`."""
        if name == owner:
            return True
        url = self._core.base_url
        _, spec, vendor = self._choose(name, url)
        return (url is not None and spec.vendor is None) or vendor == self._choose(owner, url)[2]

    def _adapters(self) -> list[ModelAdapter]:
        adapters = [adapter for _, adapter in self._plugins.collect("harness_model_adapters")]
        if not adapters:
            raise UsageError("No model adapter is in use. Install or enable one, such as the `openai` plugin.")
        return adapters

    def _choose(self, name: str, base_url: str | None) -> tuple[ModelAdapter, ModelSpec, str]:
        adapters = self._adapters()
        prefix, _, rest = name.partition(":")
        for adapter in adapters:
            if rest and prefix in adapter.vendors:
                return adapter, ModelSpec(rest, prefix, base_url), prefix
        spec = ModelSpec(name, None, base_url)
        for adapter in adapters:
            if vendor := adapter.claim(spec):
                return adapter, spec, vendor
        vendors = ", ".join(sorted(vendor for adapter in adapters for vendor in adapter.vendors))
        raise UsageError(f"Unknown model {name!r}. Give its --base-url, or write VENDOR:{name} with one of: {vendors}.")

    async def window(self, model: Model) -> int | None:
        """The context window: as the user has set it, or else as the model says."""
        if self._core.context_window:
            return self._core.context_window
        if model not in self._windows:
            async with self._lock:
                if model not in self._windows:
                    self._windows[model] = await model.context_window()
        return self._windows[model]

    def learn_window(self, model: Model, tokens: int) -> None:
        """Note the window that an overflow error has named."""
        self._windows[model] = tokens

    def hold(self, key: RunKey) -> None:
        """Note that a run uses this key, until `release`."""
        if key not in self._users:
            self._redactor.add(key.secret)
        self._users[key] = self._users.get(key, 0) + 1

    async def release(self, key: RunKey) -> None:
        """Note that a run has done with its key, and close the connections of the keys that are longest idle."""
        self._users[key] = self._users.pop(key) - 1
        stale = [each for each, users in self._users.items() if not users][:-MAX_IDLE_KEYS]
        for each in stale:
            del self._users[each]
            self._redactor.remove(each.secret)
        for model in [self._connected.pop((name, each)) for name, each in list(self._connected) if each in stale]:
            self._windows.pop(model, None)
            with suppress(Exception):  # It is no fault of the run that is ending.
                await model.aclose()

    async def aclose(self) -> None:
        """Close every model that was connected by name."""
        self._windows, self._lock = {}, asyncio.Lock()  # The next use may be on another event loop.
        while self._connected:
            await self._connected.popitem()[1].aclose()
