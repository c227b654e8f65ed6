"""Tool names and schemas in a form that every vendor takes."""

import re
from hashlib import sha256
from typing import Any, NamedTuple

from harness_core.data.entries import ToolSpec


def tool_alias(name: str) -> str:
    """A name that every vendor takes. It depends on no other tool, so it never changes."""
    if re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        return name
    plain = re.sub(r"^(?![A-Za-z_])|[^\w-]", "_", name, flags=re.ASCII)
    return f"{plain[:55]}_{sha256(name.encode()).hexdigest()[:8]}"


def portable_schema(root: dict[str, Any], *, inline: bool = False) -> dict[str, Any]:
    """A tool's schema without what vendors reject. With `inline`, it has no `$ref`, and every node has a type."""
    expansions = 500  # References can multiply exponentially.

    def resolve(ref: str) -> Any:
        target: Any = root if ref.startswith("#") else None
        for step in ref.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target

    def visit(node: Any, refs: tuple[str, ...] = (), expand: bool = inline) -> Any:
        nonlocal expansions
        if not isinstance(node, dict):
            return {}
        node = {key: value for key, value in node.items() if key != "$schema"}
        if isinstance(ref := node.get("$ref"), str) and not (isinstance(target := resolve(ref), dict) and not expand):
            del node["$ref"]
            expansions -= 1
            if isinstance(target, dict) and ref not in refs and expansions > 0:
                return visit(target | node, (*refs, ref), expand)
            node.setdefault("type", "object")
        for key, value in list(node.items()):
            if (key in ("$defs", "definitions") and inline) or (key == "required" and not isinstance(value, list)):
                del node[key]
            elif key in ("properties", "$defs", "definitions") and isinstance(value, dict):
                node[key] = {name: visit(child, refs) for name, child in value.items()}
            elif key in ("anyOf", "oneOf", "allOf", "prefixItems", "items") and isinstance(value, list):
                children = [visit(child, refs, expand) for child in value]
                node[key] = {"anyOf": children} if key == "items" else children
            elif key == "items" or (key == "additionalProperties" and isinstance(value, dict)):
                node[key] = visit(value, refs)
        if inline and not node.keys() & {"type", "anyOf", "oneOf", "allOf"}:
            node["type"] = _implied_type(node)
        kind = node.get("type")
        if "items" not in node and (kind == "array" or (isinstance(kind, list) and "array" in kind)):
            node["items"] = visit({})
        return node

    schema: dict[str, Any] = visit(root, expand=True) | {"type": "object"}
    schema.setdefault("properties", {})
    for key in ("anyOf", "oneOf", "allOf"):  # The top must be one plain object. The tool still checks its arguments.
        for option in schema.pop(key, ()):
            for name, child in option.get("properties", {}).items():
                known = schema["properties"].setdefault(name, child)
                schema["properties"][name] = known if known == child else {"anyOf": [known, child]}
    return schema


def _implied_type(node: dict[str, Any]) -> str:
    sample = {} if "properties" in node else [] if "items" in node else (node.get("enum") or [node.get("const")])[0]
    return {dict: "object", list: "array", bool: "boolean", int: "integer", float: "number"}.get(type(sample), "string")


class Toolbox(NamedTuple):
    specs: list[ToolSpec]
    encoded: bytes
    """Their JSON, joined by commas."""
    names: dict[str, str]
    """The real name of each alias."""
