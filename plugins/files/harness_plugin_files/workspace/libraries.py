"""The names under which Python would look for a library: those that are installed, and those that one tries."""

import ast
import os
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from harness_plugin_files.paths import fold
from harness_plugin_files.workspace.index import PACKAGE_FOLDERS

_SHIPPED_BY_MISTAKE = {"test", "tests", "docs", "examples", "benchmarks", "scripts", "build", "setup", "conftest"}
"""Some wheels install these at the top level, and nothing imports them from there."""
_ORDINARY = "app main src lib core common utils helpers tools config settings constants models modules metrics"
"""A library imports these only in a script that it ships, and means a file beside that script."""
_IMPORT_LINE = re.compile(rb"\n[ \t]*(?:try: *)?(?:from (\w+)[\w.]* import|import (\w[\w., ]*))")
_IMPORT_CALLS = [re.compile(start + rb"""\w*\(\s*["'](\w+)""") for start in (b"import", b"find_spec")]


class Libraries:
    """What Python finds in `folders`, of which `installed` are those that hold the libraries. All names are folded.

    `packages` are more libraries, each a folder or a file.
    """

    def __init__(self, folders: tuple[str, ...], installed: tuple[str, ...], packages: tuple[str, ...]) -> None:
        self._folders, self._installed, self._packages = folders, installed, packages
        self._imported: dict[str, bool] = {}

    def claims(self, name: str, *, exists: bool) -> bool:
        """Whether a module of this name would be imported in place of a library.

        One that `exists` is taken for the project's own, unless it hides a library that another one uses.
        """
        if name in _SHIPPED_BY_MISTAKE:
            return False
        if name in self._standard:
            return True
        if self.has_module(name) or name in self._namespaces:
            return not exists or self._is_imported(name)
        return not exists and name not in _ORDINARY.split() and self._is_imported(name)

    def has_module(self, name: str) -> bool:
        """Whether a library has the name, so that Python would pass over a folder that has no `__init__.py`."""
        return name in self._standard or name in self._modules

    @cached_property
    def _standard(self) -> set[str]:
        return {"sitecustomize", "usercustomize", *map(fold, sys.stdlib_module_names)}

    @cached_property
    def _modules(self) -> set[str]:
        found = {fold(module.name) for module in pkgutil.iter_modules(self._folders)}
        return found | {fold(Path(package).stem) for package in self._packages}

    @cached_property
    def _namespaces(self) -> set[str]:
        sites = [Path(folder) for folder in self._folders if os.path.basename(folder) in PACKAGE_FOLDERS]
        return {fold(path.name) for site in sites for path in site.glob("*")}

    def _is_imported(self, name: str) -> bool:
        """Whether some other library imports it. An example in a docstring does not count."""
        if name not in self._imported:
            self._imported[name] = any(name in _imports_of(file) for file in self._mentions.get(name, ()))
        return self._imported[name]

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        """For each name, the files of other libraries that seem to import it. This reads every library, once."""
        mentions = defaultdict(list)
        tops = [str(path) for folder in self._installed for path in Path(folder).glob("*")]
        for top in {*tops, *self._packages}:
            own_name = fold(Path(top).stem)
            for file in _sources(top):
                for name in _names_mentioned(file) - {own_name}:
                    mentions[name].append(file)
        return mentions


def _sources(top: str) -> Iterator[str]:
    def is_used(folder: str) -> bool:
        return folder.isidentifier() and folder != "__pycache__" and folder not in _SHIPPED_BY_MISTAKE

    if top.endswith(".py"):
        yield top
    for folder, folders, files in os.walk(top) if is_used(os.path.basename(top)) else ():
        folders[:] = filter(is_used, folders)
        yield from (os.path.join(folder, file) for file in files if file.endswith(".py"))


def _names_mentioned(file: str) -> set[str]:
    try:
        source = b"\n" + Path(file).read_bytes()
    except OSError:
        return set()
    names = {name for call in _IMPORT_CALLS for name in call.findall(source)}
    for package, modules in _IMPORT_LINE.findall(source):
        names.update([package] if package else re.findall(rb"(?:^|,) *(\w+)", modules))
    return {name.decode().lower() for name in names}


def _imports_of(file: str) -> set[str]:
    names = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(Path(file).read_bytes())):
            match node:
                case ast.Import(aliases):
                    names += [alias.name for alias in aliases]
                case ast.ImportFrom(str(module), _, 0):
                    names.append(module)
                case ast.Call(function, [ast.Constant(str(module)), *_]):
                    if re.search(r"(import|find_spec)\w*$", ast.unparse(function)):
                        names.append(module)
    return {fold(name.partition(".")[0]) for name in names}
