"""Writes docs/api.md from the docstrings of the public names."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/api.md"
PACKAGES = ["harness_core", "harness_core.wire", "harness_core.frontend", "harness_core.testing"]
HEAD = """# API reference

Every public name, by topic. [The Python API](python.md) and [writing a plugin](plugins.md) show them in use.

<!-- Generated from the docstrings: ./dev python tests/support/api_reference.py -->
"""


def parse(module):
    path = ROOT / module.replace(".", "/")
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text())


def name_of(node):
    if isinstance(node, ast.Assign | ast.AnnAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        return ast.unparse(target).removeprefix("self.")
    return getattr(node, "name", None)


def definitions(body):
    """Each public definition with its docstring. A variable's is the string on the line after it."""
    found = {}
    for node, following in zip(body, [*body[1:], None], strict=True):
        name = name_of(node)
        if name == "__init__":
            found |= {n: d for n, d in definitions(node.body).items() if d[1]}
        if not name or (name.startswith("_") and name != "__init__") or "." in name:
            continue
        if name in found and not found[name][1]:  # An overload's signature says more than that of its implementation.
            found[name] = (
                found[name][0],
                isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node),
            )
        elif not isinstance(node, ast.Assign | ast.AnnAssign):
            if not any(ast.unparse(decorator).endswith(".setter") for decorator in node.decorator_list):
                found[name] = node, ast.get_docstring(node)
        else:
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            found[name] = node, following.value.value if is_text else None
    return found


def signature(node):
    if isinstance(node, ast.ClassDef):
        return f"class {node.name}({', '.join(map(ast.unparse, node.bases))})".removesuffix("()")
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return name_of(node) + (f": {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else "")
    returns = ast.unparse(node.returns).strip("'")
    if any(ast.unparse(decorator).endswith("property") for decorator in node.decorator_list):
        return f"{node.name}: {returns}"
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{node.name}({arguments}) -> {returns}"


def section(name, node, doc):
    assert doc, f"{name} has no docstring"
    text = f"\n### {name}\n\n`{signature(node)}`\n\n{doc}\n"
    members = definitions(node.body) if isinstance(node, ast.ClassDef) else {}
    lines = []
    for member, (child, about) in members.items():
        is_method = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef) and member != "__init__"
        assert about or not is_method or node.bases, f"{name}.{member} has no docstring"
        if member == "kind" and isinstance(child, ast.Assign):
            lines.append(f"- `{ast.unparse(child)}`")
        elif about or (not is_method and not isinstance(child, ast.Assign)):
            lines.append(f"- `{signature(child)}` {' '.join((about or '').split())}".rstrip())
    return text + "\n" * bool(lines) + "".join(line + "\n" for line in lines)


def generated():
    text = HEAD
    for package in PACKAGES:
        for node in (node for node in parse(package).body if isinstance(node, ast.ImportFrom)):
            module, topic = parse(node.module), node.module.rpartition(".")[2]
            text += f"\n## {package}: {topic}\n\n{ast.get_docstring(module).splitlines()[0]}\n"
            known = definitions(module.body)
            text += "".join(section(alias.name, *known[alias.name]) for alias in node.names)
    return text


if __name__ == "__main__":
    PAGE.write_text(generated())
