"""Finds plugins, loads those that are wanted, and collects what their hooks return."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, NamedTuple

import pluggy
from pydantic import BaseModel

from harness_core import hooks
from harness_core.config.options import PluginSettings
from harness_core.config.settings import Config
from harness_core.errors import PluginError, UsageError, explain, suggest
from harness_core.tools import FunctionTool, Tool, Toolset

GROUP, GUARDS = "harness", "harness.guards"


class Owned(NamedTuple):
    """Something that a hook returned, and the name of the plugin that did."""

    owner: str
    item: Any


@dataclass
class Plugin:
    """A module, an object, or a class, which is made with any of `settings`, `config` and `plugins`.

    Beside its hooks it may have `Settings` (a pydantic model), `requires` (names of plugins) and
    `trusted_files` (workspace files for `harness trust`), and it may be an async context manager.
    """

    name: str
    entry_point: EntryPoint | None = None
    instance: Any = None
    guard: bool = False
    settings: BaseModel | None = None
    off: str = ""
    """Why it is not in use, if it is not."""
    broken: bool = False
    contributions: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def version(self) -> str:
        return self.entry_point.dist.version if self.entry_point and self.entry_point.dist else ""


@lru_cache(maxsize=1)
def _scan(state_of_the_path: object) -> EntryPoints:
    everything = entry_points()
    return EntryPoints(point for group in (GROUP, GUARDS) for point in everything.select(group=group))


def installed() -> EntryPoints:
    """The entry points. They are scanned again only if something was installed or removed, which touches a folder."""
    return _scan(tuple((folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.exists(folder)))


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        # pluggy's own look at an attribute is slow, and would be paid for each imported name at every start.
        found = getattr(plugin, "__dict__", {}).get(name) or getattr(type(plugin), name, None)
        return super().parse_hookimpl_opts(plugin, name) if hasattr(found, "harness_impl") else None


def _call_with(function: Callable[..., Any], names: Iterable[str], available: dict[str, Any]) -> Any:
    return function(**{name: available[name] for name in names if name in available})


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """A `__getattr__` for a plugin's package, which imports each name from its module on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find


def as_tool(item: Any) -> Any:
    return FunctionTool(item) if callable(item) and not isinstance(item, Tool | Toolset) else item


class Plugins:
    """With `lenient`, even a guard may be broken: enough to list plugins and commands, never to run."""

    def __init__(self, config: Config, objects: Sequence[object] = (), *, lenient: bool = False) -> None:
        self.config = config
        self._lenient = lenient
        self._manager = _Manager("harness")
        self._manager.add_hookspecs(hooks)
        self.all = dict(sorted((self._discover() | self._adopt(objects)).items()))
        self._check_names()
        for plugin in self.active:
            self._attempt(plugin, self._load)
        self._drop_dependants()
        for plugin in self.active:
            self._attempt(plugin, self._add_hookspecs)
        for plugin in self.active:
            self._attempt(plugin, self._gather)
        self._drop_dependants()

    @property
    def active(self) -> list[Plugin]:
        return [plugin for plugin in self.all.values() if not plugin.off]

    def get(self, name: str) -> Plugin | None:
        """A plugin, if it is in use."""
        plugin = self.all.get(name)
        return plugin if plugin and not plugin.off else None

    def collect(self, hook: str) -> list[Owned]:
        """What the plugins in use return from a hook, in rising `order`, then by plugin name."""
        for plugin in self.active:
            if hook not in plugin.contributions and not plugin.off:
                self._attempt(plugin, lambda plugin: self._call(plugin, hook))
        found = [Owned(p.name, item) for p in self.active for item in p.contributions[hook]]
        return sorted(found, key=lambda owned: getattr(owned.item, "order", 0))

    def fail(self, plugin: Plugin, error: Exception) -> None:
        """Go on without a plugin, unless the run cannot."""
        plugin.off, plugin.broken = explain(error), True
        message = f"Plugin {plugin.name!r} is broken: {plugin.off}"
        if not self._lenient and plugin.guard:
            advice = f"It is a guard, so nothing runs. To do without it, disable it by name: --disable {plugin.name}"
            raise PluginError(f"{message}\n{advice}") from error
        if not self._lenient and (plugin.name in self.config.core.require or not plugin.entry_point):
            raise PluginError(message) from error
        self.config.warnings.append(message)

    def _discover(self) -> dict[str, Plugin]:
        points, only = installed(), self.config.core.only
        guards = points.select(group=GUARDS).names
        found: dict[str, Plugin] = {}
        for point in points.select(group=GROUP):
            rival = found.get(point.name)
            plugin = found[point.name] = Plugin(point.name, point, guard=point.name in guards)
            if point.name in self.config.disabled:
                plugin.off = f"disabled in {self.config.disabled[point.name].origin}"
            elif only is not None and point.name not in only:
                plugin.off = "not in `only`"
            elif rival and rival.entry_point:
                self.fail(plugin, PluginError(f"both {rival.entry_point.value} and {point.value} have this name"))
        return found

    def _adopt(self, objects: Sequence[object]) -> dict[str, Plugin]:
        """Plugins given in code. One with the `name` of an installed plugin takes its place."""
        adopted: dict[str, Plugin] = {}
        for item in objects:
            name = getattr(item, "name", None) or getattr(item, "__name__", type(item).__name__)
            if name in adopted:
                raise UsageError(f"Two of the given plugins are called {name!r}. Give each a `name`.")
            adopted[name] = Plugin(name, instance=item, guard=getattr(item, "guard", False))
            adopted[name].off = "disabled" if name in self.config.disabled else ""
        return adopted

    def _check_names(self) -> None:
        core = self.config.core
        for name, layer in self.config.table_names().items():
            if name not in self.all:
                hint = suggest(name, self.all)
                self.config.warnings.append(
                    f"No plugin {name!r} is installed for the settings in {layer.origin}.{hint}"
                )
        # Any other unknown name in `disable` may be a guard that a session once had: the run checks it.
        typos = [n for n, layer in self.config.disabled.items() if not layer.is_file and suggest(n, self.all, 0.75)]
        for name in () if self._lenient else (*core.require, *(core.only or ()), *typos):
            if name not in self.all:
                raise UsageError(f"No plugin {name!r} is installed.{suggest(name, self.all)}")
            if name in core.require and self.all[name].off:
                raise UsageError(f"Plugin {name!r} is required, but {self.all[name].off}.")

    def _attempt(self, plugin: Plugin, stage: Callable[[Plugin], object]) -> None:
        try:
            if not plugin.off:
                stage(plugin)
        except Exception as error:
            # The user's mistake, or a guard's failure met on the way: neither is cured by skipping.
            if isinstance(error, UsageError | PluginError) and not self._lenient:
                raise
            self.fail(plugin, error)

    def _load(self, plugin: Plugin) -> None:
        target = plugin.entry_point.load() if plugin.entry_point else plugin.instance
        plugin.settings = self.config.resolve(plugin.name, getattr(target, "Settings", PluginSettings))
        if isinstance(target, type):
            target = _call_with(target, inspect.signature(target).parameters, self._arguments(plugin))
        plugin.instance = target
        self._manager.register(target, plugin.name)

    def _drop_dependants(self) -> None:
        for plugin in self.active:
            for name in getattr(plugin.instance, "requires", ()):
                if not plugin.off and not self.get(name):
                    plugin.off = f"needs the plugin {name!r}"
                    lost_guard = plugin.guard and name in self.all and self.all[name].broken
                    if lost_guard or plugin.name in self.config.core.require:
                        self.fail(plugin, PluginError(plugin.off))
                    self._drop_dependants()

    def _arguments(self, plugin: Plugin) -> dict[str, Any]:
        return {"settings": plugin.settings, "config": self.config, "plugins": self}

    def _add_hookspecs(self, plugin: Plugin) -> None:
        for namespace in self._call(plugin, "harness_add_hookspecs"):
            self._manager.add_hookspecs(namespace)

    def _gather(self, plugin: Plugin) -> None:
        for caller in self._manager.get_hookcallers(plugin.instance) or ():
            if not caller.has_spec() and not all(impl.optionalhook for impl in self._impls(plugin, caller.name)):
                raise TypeError(f"there is no hook {caller.name!r}.{suggest(caller.name, hooks.RETURNS)}")
        for hook in hooks.RETURNS:
            self._call(plugin, hook)

    def _impls(self, plugin: Plugin, hook: str) -> list[pluggy.HookImpl]:
        return [impl for impl in getattr(self._manager.hook, hook).get_hookimpls() if impl.plugin is plugin.instance]

    def _call(self, plugin: Plugin, hook: str) -> list[Any]:
        """Each plugin is called by itself, so that it gets its own settings and the blame for its own faults."""
        items: list[Any] = []
        for impl in self._impls(plugin, hook):
            if inspect.iscoroutinefunction(impl.function) or impl.wrapper or impl.hookwrapper:
                raise TypeError(f"{hook} must be a plain function. Return objects with async methods.")
            result = _call_with(impl.function, (*impl.argnames, *impl.kwargnames), self._arguments(plugin))
            is_list = isinstance(result, Iterable) and not isinstance(result, str)
            items += result if is_list else [] if result is None else [result]
        if hook == "harness_tools":
            items = [as_tool(item) for item in items]
        for item in items:
            if not isinstance(item, hooks.RETURNS.get(hook, object)):
                raise TypeError(f"{hook} returned a {type(item).__name__}, which is not a {hooks.RETURNS[hook]}")
        plugin.contributions[hook] = items
        return items
