"""The paths of a workspace from which this Python could import code in place of a library.

There are two kinds. The harness's own environment may lie in the workspace, and is protected whole. And a folder of
the project may be on `sys.path`, as a script's folder is: there, only the names of libraries are protected.
"""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from importlib import machinery, metadata, util
from itertools import islice
from types import ModuleType

from harness_plugin_files.paths import fold, inside, may_be_inside, names_below
from harness_plugin_files.walk import walk
from harness_plugin_files.workspace.index import PACKAGE_FOLDERS, signature
from harness_plugin_files.workspace.libraries import Libraries

CODE = (".py", ".pyw", ".pyc", ".pyd", ".so")
METADATA = (".dist-info", ".egg-info", ".egg")
"""Folders that declare entry points, and so plugins."""
ARCHIVES = (".zip", ".egg", ".whl", ".pyz")
MAX_ENTRIES = 2000
"""How far a folder is searched to tell whether it already holds Python code."""

Module = tuple[str, str]
"""A folder on `sys.path`, and the folded name of a module in it."""


def imports_in(workspace: str, packages: frozenset[str]) -> "Imports":
    """The `Imports` of a workspace, for `sys.path` as it is now."""
    search_path = tuple(entry if entry.startswith(os.sep) else os.path.abspath(entry) for entry in sys.path)
    return _imports(workspace, search_path, packages)


class Imports:
    """Where this Python imports from. `packages` names the harness's own, wherever they are installed from."""

    def __init__(self, workspace: str, search_path: tuple[str, ...], packages: frozenset[str]) -> None:
        search_path = tuple(map(os.path.abspath, search_path))
        self._packages = [location for name in packages for location in _locations(name)]
        self._installed = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), site.getusersitepackages()]
        self._installed += [p for p in search_path if os.path.basename(p) in PACKAGE_FOLDERS or p.endswith(ARCHIVES)]
        # These may be the workspace itself or lie above it, as /usr does for /usr/src/app.
        prefixes = [sys.prefix, sys.base_prefix, sys.pycache_prefix or sys.prefix, sysconfig.get_path("scripts")]
        prefixes = [prefix for prefix in prefixes if not inside(workspace, os.path.realpath(prefix))]
        settings = os.path.join(sys.prefix, "pyvenv.cfg")
        self.environment = list(dict.fromkeys([*prefixes, sys.executable, settings, *self._installed, *self._packages]))
        """The paths of the interpreter, the libraries and the harness, wherever they are. These are not resolved."""
        self.in_workspace = [path for path in self.environment if _overlaps(path, workspace)]
        """Those of them that the workspace holds, or lies in."""

        def is_the_projects(folder: str) -> bool:
            is_environment = any(inside(folder, path) for path in self.environment)
            return not is_environment and any(may_be_inside(p, workspace) for p in (folder, os.path.realpath(folder)))

        self.folders = list(dict.fromkeys(filter(is_the_projects, search_path)))
        """The project's folders that are on `sys.path`. These are not resolved either."""
        self._others = tuple(folder for folder in search_path if folder not in self.folders)
        self._copied_in: dict[str, tuple[object, set[str]]] = {}

    @cached_property
    def _libraries(self) -> Libraries:
        installed = tuple(folder for folder in self._others if folder in self._installed)
        return _libraries(self._others, installed, tuple(sorted(self._packages)))

    def protects(self, path: str) -> bool:
        """Whether a file at this resolved path, in one of `folders`, would stand in for a library."""
        for folder in map(os.path.realpath, self.folders):
            names = [fold(name) for name in names_below(path, folder)] if may_be_inside(path, folder) else []
            if names and names[0].endswith(METADATA):
                return True
            names = names[1:] if names[:1] == ["__pycache__"] else names
            if not names or not names[-1].endswith(CODE):
                continue
            module = names[0] if names[1:] else names[0].partition(".")[0]
            exists = any(self._has_code(entry) for entry in _entries(folder) if _module_of(entry) == module)
            is_passed_over = names[1:] and not names[1].startswith("__init__.") and self._libraries.has_module(module)
            if (exists or not is_passed_over) and self._claimed(folder, module, exists=exists):
                return True
        return False

    def survey(self) -> tuple[list[str], set[Module]]:
        """The paths to protect, which may not exist, and the modules there are whose names some library wants."""
        paths, modules = [], set()
        for folder in self.folders:
            for entry in _entries(folder):
                module = _module_of(entry)
                if fold(entry.name).endswith(METADATA):
                    paths.append(entry.path)
                elif self._claimed(folder, module, exists=False) and self._has_code(entry):
                    modules.add((folder, module))
                    if self._claimed(folder, module, exists=True):
                        paths += [entry.path, *_spellings(folder, entry.name.partition(".")[0])]
        return paths, modules

    def intruders(self, known: set[Module]) -> Iterator[str]:
        """The files that stand in for libraries, and are none of the modules that `survey` gave."""
        for folder in self.folders:
            for entry in _entries(folder):
                module = _module_of(entry)
                if fold(entry.name).endswith(METADATA):
                    yield entry.path
                elif self._is_intruder(folder, module, known):
                    yield from self._code_of(entry)

    @contextmanager
    def refusing_intruders(self, known: set[Module]) -> Iterator[None]:
        """Within this, imports do not find such files. A running command may have made one a moment ago."""
        imports = self

        class Finder(machinery.FileFinder):
            def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
                spec = super().find_spec(fullname, target)
                return None if spec and imports._is_intruder(self.path, fold(fullname), known) else spec

        def path_hook(entry: str) -> Finder:
            if os.path.abspath(entry) not in self.folders:
                raise ImportError
            return Finder(
                os.path.abspath(entry),
                (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
                (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
                (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
            )

        def forget_finders() -> None:
            for entry in (*sys.path, *self.folders):
                if os.path.abspath(entry) in self.folders:
                    sys.path_importer_cache.pop(entry, None)

        sys.path_hooks.insert(0, path_hook)
        forget_finders()
        try:
            yield
        finally:
            sys.path_hooks.remove(path_hook)
            forget_finders()

    def _is_intruder(self, folder: str, module: str, known: set[Module]) -> bool:
        return (folder, module) not in known and self._claimed(folder, module, exists=False)

    def _claimed(self, folder: str, module: str, *, exists: bool) -> bool:
        if not module.isidentifier() or module in ("__pycache__", "__init__", "__main__"):
            return False
        return module in self._installed_into(folder) or self._libraries.claims(module, exists=exists)

    def _installed_into(self, folder: str) -> set[str]:
        """The libraries that `pip install --target` has put among the project's own modules."""
        now = signature(folder)
        if folder not in self._copied_in or self._copied_in[folder][0] != now:
            records = [found.read_text("RECORD") or "" for found in metadata.distributions(path=[folder])]
            lines = [fold(line) for record in records for line in record.splitlines()]
            self._copied_in[folder] = now, {line.partition("/")[0].partition(".")[0] for line in lines}
        return self._copied_in[folder][1]

    def _has_code(self, entry: os.DirEntry[str]) -> bool:
        return any(self._code_of(entry, MAX_ENTRIES))

    def _code_of(self, entry: os.DirEntry[str], limit: int | None = None) -> Iterable[str]:
        """The files, and the links, through which importing this entry could run code."""
        if not entry.is_dir(follow_symlinks=False):
            return [entry.path]
        if self._libraries.has_module(_module_of(entry)):
            return (each.path for each in _entries(entry.path) if _module_of(each) == "__init__")
        below = (found.entry for found in islice(walk(entry.path, ignoring=False), limit))
        return (each.path for each in below if _module_of(each) and not each.is_dir(follow_symlinks=False))


_imports = lru_cache(maxsize=16)(Imports)
_libraries = lru_cache(maxsize=2)(Libraries)


def _overlaps(path: str, workspace: str) -> bool:
    real = os.path.realpath(path)
    return may_be_inside(path, workspace) or may_be_inside(real, workspace) or may_be_inside(workspace, real)


def _spellings(folder: str, name: str) -> list[str]:
    """Every path from which Python could take a module of this name."""
    path = os.path.join(folder, name)
    return [path, *(path + suffix for suffix in machinery.all_suffixes()), util.cache_from_source(f"{path}.py")]


def _locations(package: str) -> list[str]:
    with suppress(ImportError, ValueError):
        if spec := util.find_spec(package):
            if spec.submodule_search_locations:
                return list(spec.submodule_search_locations)
            return [path for path in (spec.origin, spec.cached) if path]
    return []


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            return list(scan)
    except OSError:
        return []


def _module_of(entry: os.DirEntry[str]) -> str:
    """The name that would import it, or nothing."""
    name = fold(entry.name)
    if name.endswith(CODE):
        return name.partition(".")[0]
    return name if name.isidentifier() and (entry.is_symlink() or entry.is_dir()) else ""
