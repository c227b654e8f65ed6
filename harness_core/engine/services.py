"""What all the runs of one harness share: the plugins, the store, the models, and a few caches."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness_core.contracts.models import Model
from harness_core.contracts.store import Store
from harness_core.contracts.threads import awaited
from harness_core.data.approval import Answer, Approver, Pending
from harness_core.data.entries import ToolSpec
from harness_core.data.errors import UsageError
from harness_core.engine.extensions import Extensions
from harness_core.engine.models import Models
from harness_core.log.log import Log
from harness_core.log.masking import URL_PASSWORD, Redactor
from harness_core.log.view import TokenCounter
from harness_core.settings.plugins import Contribution, Plugins
from harness_core.storage.sqlite import SQLiteStore

RECENT_LOGS = 4
"""Sessions kept in memory after a run, so that the next turn reads only what is new."""


@dataclass
class Prefix:
    """The fixed start of every request: the system text, by who wrote each section, and the tools."""

    sections: dict[str, str] = field(default_factory=dict)
    specs: list[ToolSpec] = field(default_factory=list)
    system: str = ""
    tokens: int = 0
    made_from: object = None
    output_schema: dict[str, Any] | None = None


@dataclass
class Given:
    """The arguments of `run` or `resume` that hold for that run alone."""

    model: str | Model | None = None
    output: Any = None
    deps: Any = None
    instructions: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)


class Services:
    """One for each `Harness`. The store and the plugins' resources are there between `open` and `aclose`."""

    store: Store

    def __init__(self, plugins: Plugins, tools: list[Contribution], count_tokens: TokenCounter, *, lazy: bool) -> None:
        self.plugins, self.config, self.core = plugins, plugins.config, plugins.config.core
        self.count_tokens = count_tokens
        self.approver: Approver | None = None
        self.make_deps: Callable[[Any], Any] | None = None
        self.key_for: Callable[[Any], Any] | None = None
        """The program's functions of a run, if it gave any."""
        self.redactor = Redactor()
        passwords = [
            url[2] for text in (self.core.base_url, self.core.store) if (url := URL_PASSWORD.search(text or ""))
        ]
        for secret in self.config.secrets + passwords:
            self.redactor.add(secret)
        self.models = Models(plugins, self.redactor)
        self.last_prefix: Prefix = Prefix()
        """Most runs of a harness can share one."""
        self.given_objects: dict[str, Given] = {}
        """The model and the output type that the latest sessions' runs were given, for their resumes."""
        self.model_overrides_session = False
        """Whether it was restored from a session and given a model, as by `harness resume --model`."""
        self.is_open = False
        self._program_tools = tools
        self._recent_logs: dict[str, Log] = {}
        self._extensions = None if lazy else Extensions(plugins, tools)  # So that a bad tool is reported at once.

    @property
    def extensions(self) -> Extensions:
        """What the plugins in use contribute. To work that out builds every tool's schema."""
        self._extensions = self._extensions or Extensions(self.plugins, self._program_tools)
        return self._extensions

    async def open(self, store: Store | None, *, connect: bool) -> None:
        """Open the configured store unless one is given, and enter the plugins that are context managers."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.models.aclose)
            self.store = store or await open_store(self.plugins)
            if not store:
                stack.push_async_callback(self.store.aclose)
            self.is_open = True
            stack.callback(setattr, self, "is_open", False)
            for plugin in self.plugins.active:
                if isinstance(plugin.instance, AbstractAsyncContextManager) and not plugin.off:
                    try:
                        await stack.enter_async_context(plugin.instance)
                    except UsageError:
                        raise
                    except Exception as error:
                        self.plugins.fail(plugin, error)
                        self._extensions = None
            if connect:
                await self.models.connect()
            self._resources = stack.pop_all()

    async def aclose(self) -> None:
        """Close what `open` opened."""
        await self._resources.aclose()

    async def ask_approver(self, request: Pending) -> Answer:
        """The approver's answer; None if there is no approver."""
        return await awaited(self.approver(request)) if self.approver else None

    def take_log(self, session: str) -> Log | None:
        """Whoever takes a log is alone in adding to it, until they give it back."""
        return self._recent_logs.pop(session, None)

    def keep_log(self, log: Log) -> None:
        """Give a log back."""
        self._recent_logs[log.session] = log
        if len(self._recent_logs) > RECENT_LOGS:
            del self._recent_logs[next(iter(self._recent_logs))]


async def open_store(plugins: Plugins, location: str | Path | None = None) -> Store:
    """The store at a path or URL; by default the configured one. The caller closes it."""
    location = str(location or plugins.config.core.store or plugins.config.home / "sessions.db")
    if "://" not in location:
        return SQLiteStore(location)
    scheme = location.partition("://")[0]
    for _, opener in plugins.collect("harness_session_stores"):
        if scheme in opener.schemes:
            store: Store = await opener.open(location)
            return store
    raise UsageError(f"No plugin in use opens {scheme}:// stores. For SQLite, give a plain path.")
