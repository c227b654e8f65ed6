"""The kernel knows no plugin, and no plugin has a private door."""

import ast
import importlib
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PLUGINS = sorted(path.parent for path in ROOT.glob("*/*/pyproject.toml") if path.parts[-3] in ("plugins", "contrib"))
PUBLIC = {"harness_core", "harness_core.wire", "harness_core.frontend", "harness_core.testing"}
LAYERS = ["data", "log", "contracts", "storage", "settings", "engine", "api", "command"]
TOOLKITS = ["wire", "frontend", "testing"]
FACES = {"harness_core.api.run", "harness_core.api.harness"}


def nodes(package, pattern="**/*.py"):
    return [node for path in package.glob(pattern) for node in ast.walk(ast.parse(path.read_text()))]


def imports(package, pattern="**/*.py"):
    found = set()
    for node in nodes(package, pattern):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.add(node.module)
    return found


def import_graph(package):
    """What each module imports of its own package: inside functions and for type checking too."""
    names = {path: ".".join(path.relative_to(package.parent).with_suffix("").parts) for path in package.rglob("*.py")}
    modules = {name.removesuffix(".__init__"): path for path, name in names.items()}
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        tree = ast.parse(path.read_text())
        for_types = [n for block in tree.body if ast.unparse(block).startswith("if TYPE_CHECKING") for n in block.body]
        # What plugins implement, and what they are given, may name `Run` and `Harness` in annotations.
        is_contract = module.startswith("harness_core.contracts.") or module == "harness_core.api.run"
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & modules.keys()
            elif is_contract and node in for_types and node.module in FACES:
                continue
            elif isinstance(node, ast.ImportFrom) and node.module in modules:
                submodules = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[module] |= {name if name in modules else node.module for name in submodules}
    return graph


def test_the_kernels_imports_point_down_its_layers():
    order = [*LAYERS, *TOOLKITS]
    assert {path.name for path in (ROOT / "harness_core").glob("*.py")} == {"__init__.py", "__main__.py"}
    for module, imported in import_graph(ROOT / "harness_core").items():
        if (layer := [*module.split("."), ""][1]) not in ("", "__main__"):
            upwards = [name for name in imported if order.index(name.split(".")[1]) > order.index(layer)]
            assert upwards == [], module


@pytest.mark.parametrize(
    "package", [ROOT / "harness_core", *sorted(ROOT.glob("*/*/harness_plugin_*"))], ids=lambda p: p.name
)
def test_a_package_has_no_import_cycle(package):
    TopologicalSorter(import_graph(package)).prepare()  # Which raises, and names the cycle.


def test_the_kernel_imports_only_its_few_dependencies():
    def libraries(layer):
        names = imports(ROOT / "harness_core" / layer)
        return {name.partition(".")[0] for name in names} - sys.stdlib_module_names

    kernel = {
        "harness_core",
        "importlib_metadata",
        "platformdirs",
        "pluggy",
        "pydantic",
        "pydantic_core",
        "pypdf",
        "typing_extensions",
    }
    assert set().union(*map(libraries, LAYERS)) == kernel
    assert libraries("wire") - kernel == {"aiohttp", "genai_prices", "httpx2", "PIL"}
    assert libraries("testing") - kernel == {"pytest"}


@pytest.mark.parametrize("folder", PLUGINS, ids=lambda folder: folder.name)
def test_a_plugin_uses_only_the_public_surface_and_what_it_declares(folder):
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    package = folder / f"harness_plugin_{folder.name}"
    ours = [dependency for dependency in project["dependencies"] if dependency.startswith("harness-")]
    assert all(dependency.endswith(f"=={project['version']}") for dependency in ours)
    declared = {re.split(r"[=\[]", dependency)[0].replace("-", "_") for dependency in ours} | {package.name}
    used = {name for name in imports(package) if name.startswith("harness_")}
    assert {name.partition(".")[0] for name in used} <= declared
    assert {name for name in used if name.startswith("harness_core")} <= PUBLIC
    for node in nodes(package):
        if isinstance(node, ast.Attribute):
            assert not re.search(r"(run|harness|root|parent)\._\w+$", ast.unparse(node))


@pytest.mark.parametrize("folder", PLUGINS, ids=lambda folder: folder.name)
def test_a_plugin_imports_of_a_sibling_only_what_that_lists_in_all(folder):
    package = folder / f"harness_plugin_{folder.name}"
    is_sibling, undeclared = re.compile(rf"(?!{package.name}\b)harness_plugin_").match, []
    for node in nodes(package):
        if isinstance(node, ast.Import):
            undeclared += [alias.name for alias in node.names if is_sibling(alias.name)]
        elif isinstance(node, ast.ImportFrom) and is_sibling(node.module):
            public = getattr(importlib.import_module(node.module), "__all__", ())
            undeclared += [f"{node.module}.{alias.name}" for alias in node.names if alias.name not in public]
    assert undeclared == []
