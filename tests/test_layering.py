"""The kernel knows no plugin, and no plugin has a private door."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PLUGINS = sorted(path.parent for path in ROOT.glob("*/*/pyproject.toml") if path.parts[-3] in ("plugins", "contrib"))
PUBLIC = {"harness_core", "harness_core.wire", "harness_core.testing"}
KERNEL = "*.py", "config/*.py", "engine/*.py", "storage/*.py"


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


def test_the_kernel_imports_only_its_few_dependencies():
    def libraries(pattern):
        return {name.partition(".")[0] for name in imports(ROOT / "harness_core", pattern)} - sys.stdlib_module_names

    kernel = {"harness_core", "platformdirs", "pluggy", "pydantic", "pydantic_core"}
    assert set().union(*map(libraries, KERNEL)) == kernel
    assert libraries("wire/*.py") - kernel == {"genai_prices", "httpx2", "PIL"}
    assert libraries("testing/*.py") - kernel == {"pytest"}
    for pattern in KERNEL:
        assert not [name for name in imports(ROOT / "harness_core", pattern) if re.search(r"\.(wire|testing)", name)]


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
            assert node.attr != "inner", ast.unparse(node)
            assert not re.search(r"(run|harness|root|parent)\._\w+$", ast.unparse(node))
