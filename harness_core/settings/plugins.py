"""Finds plugins, loads those that are wanted, and collects what their hooks return."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import pluggy
from importlib_metadata import EntryPoint, EntryPoints, entry_points
from pydantic import BaseModel

from harness_core.contracts import hooks
from harness_core.contracts.functions import as_tool
from harness_core.contracts.settings import PluginSettings
from harness_core.data.errors import PluginError, UsageError, explain, suggest
from harness_core.settings.config import Config
from harness_core.settings.plugin_files import load_plugin_file, plugin_files

GROUP, GUARDS, NEED_WORKSPACE = "harness", "harness.guards", "harness.needs_workspace"
NO_WORKSPACE = "needs a workspace"


class Contribution(NamedTuple):
    """Something that a hook returned, and the name of the plugin that did."""

    owner: str
    item: Any


@dataclass
class Plugin:
    """One plugin, in use or not. Its `instance` is the module or object that has the hooks."""

    name: str
    entry_point: EntryPoint | None = None
    instance: Any = None
    guard: bool = False
    settings: BaseModel | None = None
    off: str = ""
    """Why it is not in use, if it is not."""
    broken: bool = False
    """Whether it is off by a failure, its own or that of a plugin that it requires, and not by choice."""
    contributions: dict[str, list[tuple[int, Any]]] = field(default_factory=dict)
    """What each of its hooks returned. The number is -1 for `tryfirst`, 1 for `trylast`, and otherwise 0."""
    file: Path | None = None
    """Where it is, if it is a plugin in one file."""

    @property
    def version(self) -> str:
        """That of its distribution; empty for a plugin that was given in code."""
        return self.entry_point.dist.version if self.entry_point and self.entry_point.dist else ""


@lru_cache(maxsize=1)
def _scan(state_of_the_path: object) -> EntryPoints:
    return EntryPoints(point for point in entry_points() if point.group in (GROUP, GUARDS, NEED_WORKSPACE))


def installed() -> EntryPoints:
    """The entry points. They are scanned again only if something was installed or removed, which touches a folder."""
    return _scan(tuple((folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.exists(folder)))


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """A `__getattr__` for a plugin's package, which imports each name from its module on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Most of an object's attributes are Python's own, and to inspect one is slow."""
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


class Plugins:
    """All the plugins of one harness. A hook gets it as `plugins`.

    With `lenient`, even a guard may be broken: enough to list plugins and commands, never to run.
    """

    def __init__(self, config: Config, objects: Sequence[object] = (), *, lenient: bool = False) -> None:
        self.config = config
        self._lenient = lenient
        self._manager = _Manager("harness")
        self._manager.add_hookspecs(hooks)
        self._sources, self._installed = plugin_files(config), installed()
        self.all = dict(sorted((self._discover() | self._adopt(objects)).items()))
        """Every plugin by name, those that are off too."""
        self._check_names()
        for stage in (self._load, self._check_requirements, self._add_hookspecs, self._call_hooks):
            for plugin in self.active:
                self._attempt(plugin, stage)

    @property
    def active(self) -> list[Plugin]:
        """Those that are in use, by name."""
        return [plugin for plugin in self.all.values() if not plugin.off]

    def get(self, name: str) -> Plugin | None:
        """A plugin, if it is in use."""
        plugin = self.all.get(name)
        return plugin if plugin and not plugin.off else None

    def collect(self, hook: str, **arguments: Any) -> list[Contribution]:
        """What the plugins in use return from a hook, in rising `order`, then by plugin name.

        A hook is called once, and what it returned is kept. With `arguments`, it is called anew each time.
        """
        spec = getattr(getattr(self._manager.hook, hook, None), "spec", None)
        if not spec or spec.opts["historic"]:
            raise UsageError(f"There is no hook {hook!r}, or it is historic, which is not supported.")
        if missing := set(spec.argnames) - {"settings", "config", "plugins", *arguments}:
            raise UsageError(f"The hook {hook!r} needs the argument {min(missing)!r}: pass it to `collect`.")
        for plugin in self.active:
            if arguments or hook not in plugin.contributions:
                self._attempt(plugin, lambda plugin: self._call(plugin, hook, arguments))
        found = [(rank, Contribution(p.name, item)) for p in self.active for rank, item in p.contributions[hook]]
        found.sort(key=lambda pair: (pair[0], getattr(pair[1].item, "order", 0)))
        return [contribution for _, contribution in found][: 1 if spec.opts["firstresult"] else None]

    def fail(self, plugin: Plugin, error: Exception) -> None:
        """Go on without a plugin and those that require it, or raise `PluginError` if the run cannot."""
        plugin.off, plugin.broken = explain(error), True
        message = f"Plugin {plugin.name!r} is broken: {plugin.off}"
        if not self._lenient and plugin.guard:
            advice = f"It is a guard, so nothing runs. To do without it, disable it by name: --disable {plugin.name}"
            raise PluginError(f"{message}\n{advice}") from error
        if not self._lenient and (plugin.name in self.config.core.require or not (plugin.entry_point or plugin.file)):
            raise PluginError(message) from error
        self.config.warnings.append(message)
        self._drop_dependants(plugin)

    def _discover(self) -> dict[str, Plugin]:
        points, only = self._installed, self.config.core.only
        guards, need_workspace = points.select(group=GUARDS).names, points.select(group=NEED_WORKSPACE).names
        chosen_packages = {point.module.partition(".")[0] for point in points if point.name in (only or ())}
        found: dict[str, Plugin] = {}
        for point in points.select(group=GROUP):
            plugin = Plugin(point.name, point, guard=point.name in guards)
            # To choose a plugin is also to choose the guard that is shipped with it.
            guards_a_chosen = plugin.guard and point.module.partition(".")[0] in chosen_packages
            plugin.off = self._why_not_chosen(point.name, comes_along=guards_a_chosen)
            if not plugin.off and point.name in need_workspace and not self.config.may_use_workspace(point.name):
                plugin.off = NO_WORKSPACE
            found[point.name] = plugin
        for path in self._sources:
            if path.stem in found:
                self.config.warnings.append(f"{path} is ignored, because there is a plugin {path.stem!r}. Rename it.")
            else:
                found[path.stem] = Plugin(path.stem, off=self._why_not_chosen(path.stem), file=path)
        return found

    def _why_not_chosen(self, name: str, *, comes_along: bool = False) -> str:
        if name in self.config.disabled:
            return f"disabled in {self.config.disabled[name].origin}"
        only = self.config.core.only
        return "" if only is None or name in only or comes_along else "not in `only`"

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
                warning = f"No plugin {name!r} is installed for the settings in {layer.origin}."
                self.config.warnings.append(warning + suggest(name, self.all))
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
        target = plugin.instance
        if plugin.entry_point:
            rivals = sorted({p.value for p in self._installed if p.name == plugin.name and p.group == GROUP})
            if len(rivals) > 1:
                raise ImportError(f"both {' and '.join(rivals)} have this name")
            target = plugin.entry_point.load()
        elif plugin.file:
            target = load_plugin_file(plugin.file, self._sources[plugin.file])
            plugin.guard = getattr(target, "guard", False) is True
        plugin.settings = self.config.resolve(plugin.name, getattr(target, "Settings", PluginSettings))
        if isinstance(target, type):
            target = self._invoke(target, inspect.signature(target).parameters, plugin, {})
        plugin.instance = target
        self._manager.register(target, plugin.name)
        for name in getattr(target, "requires", ()):
            if name in self.all and self.all[name].off == NO_WORKSPACE and self.config.may_use_workspace(plugin.name):
                self.all[name].off = ""
                self._attempt(self.all[name], self._load)

    def _check_requirements(self, plugin: Plugin) -> None:
        for name in getattr(plugin.instance, "requires", ()):
            if not plugin.off and not self.get(name):
                plugin.off = f"needs the plugin {name!r}"
                plugin.broken = name in self.all and self.all[name].broken
                if (plugin.guard and plugin.broken) or plugin.name in self.config.core.require:
                    self.fail(plugin, PluginError(plugin.off))
                self._drop_dependants(plugin)

    def _drop_dependants(self, lost: Plugin) -> None:
        for plugin in self.active:
            if lost.name in getattr(plugin.instance, "requires", ()):
                self._check_requirements(plugin)

    def _add_hookspecs(self, plugin: Plugin) -> None:
        self._call(plugin, "harness_add_hookspecs", {})
        for _, namespace in plugin.contributions["harness_add_hookspecs"]:
            self._manager.add_hookspecs(namespace)

    def _call_hooks(self, plugin: Plugin) -> None:
        for caller in self._manager.get_hookcallers(plugin.instance) or ():
            if not caller.has_spec() and not all(impl.optionalhook for impl in self._impls(plugin, caller.name)):
                raise TypeError(f"there is no hook {caller.name!r}.{suggest(caller.name, hooks.RETURNS)}")
        for hook in hooks.RETURNS:
            self._call(plugin, hook, {})

    def _impls(self, plugin: Plugin, hook: str) -> list[pluggy.HookImpl]:
        return [impl for impl in getattr(self._manager.hook, hook).get_hookimpls() if impl.plugin is plugin.instance]

    def _invoke(self, function: Callable[..., Any], names: Iterable[str], plugin: Plugin, more: dict[str, Any]) -> Any:
        available = {"settings": plugin.settings, "config": self.config, "plugins": self, **more}
        return function(**{name: available[name] for name in names if name in available})

    def _call(self, plugin: Plugin, hook: str, arguments: dict[str, Any]) -> None:
        """Each plugin is called by itself, so that it gets its own settings and the blame for its own faults."""
        ranked: list[tuple[int, Any]] = []
        for impl in self._impls(plugin, hook):
            if impl.wrapper or impl.hookwrapper:
                raise TypeError(f"{hook} cannot be a hook wrapper. To wrap calls, use `harness_middleware`.")
            if inspect.iscoroutinefunction(impl.function):
                raise TypeError(f"{hook} must be a plain function. Return objects with async methods.")
            result = self._invoke(impl.function, (*impl.argnames, *impl.kwargnames), plugin, arguments)
            is_list = isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping | BaseModel)
            for item in result if is_list else [] if result is None else [result]:
                item = as_tool(item) if hook == "harness_tools" and callable(item) else item
                if not isinstance(item, hooks.RETURNS.get(hook, object)):
                    raise TypeError(f"{hook} returned a {type(item).__name__}, which is not a {hooks.RETURNS[hook]}")
                ranked.append((impl.trylast - impl.tryfirst, item))
        plugin.contributions[hook] = ranked
