"""Tool names and schemas in a form that every vendor takes."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

from harness_core.data.entries import ToolSpec

OPENAPI_KEYWORDS = {
    "description", "default", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems",
}  # fmt: skip
"""Those that `openapi_schema` keeps as they are."""
OPEN_ENDED = {"allOf", "prefixItems", "patternProperties"}
"""Keywords that a strict schema has no way to say."""


def tool_alias(name: str) -> str:
    """A name that every vendor takes. It depends on no other tool, so it never changes."""
    if re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        return name
    plain = re.sub(r"^(?![A-Za-z_])|[^\w-]", "_", name, flags=re.ASCII)
    return f"{plain[:55]}_{sha256(name.encode()).hexdigest()[:8]}"


def with_plain_parameters(tool: ToolSpec) -> tuple[ToolSpec, dict[str, str]]:
    """The tool with aliases for parameter names that Claude refuses, such as `$filter`; and each alias's real name."""
    names = portable_schema(tool.parameters)["properties"]
    aliases = {name: tool_alias(name) for name in names if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII)}
    if not aliases:
        return tool, {}
    schema = portable_schema(tool.parameters, inline=True)  # A reference could lead through an old name.
    for name in aliases.keys() & schema["properties"].keys():
        child = schema["properties"][name]
        schema["properties"][name] = child | {"description": f"`{name}`. {child.get('description', '')}".strip()}
    schema["properties"] = {aliases.get(name, name): child for name, child in schema["properties"].items()}
    schema["required"] = [aliases.get(name, name) for name in schema.get("required", ())]
    return replace(tool, parameters=schema), {alias: name for name, alias in aliases.items()}


def renamed(arguments: str, names: Mapping[str, str]) -> str:
    """A call's JSON with some keys renamed. What is no JSON object is left for the kernel to judge."""
    try:
        parsed = json.loads(arguments) if names else {}
        if not names.keys() & parsed.keys():
            return arguments
        return json.dumps({names.get(key, key): value for key, value in parsed.items()}, ensure_ascii=False)
    except (ValueError, AttributeError, RecursionError):
        return arguments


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


def openapi_schema(node: dict[str, Any]) -> dict[str, Any]:
    """An inlined schema in the subset of OpenAPI that Gemini's parser knows. The tool still checks its arguments."""
    plain = {key: value for key, value in node.items() if key in OPENAPI_KEYWORDS}
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    options = node.get("anyOf") or node.get("oneOf") or node.get("allOf")
    if len(kinds) > 1 and not options:
        options = [node | {"type": kind} for kind in kinds]
    if options:
        real = [openapi_schema(option) for option in options if option.get("type") != "null"] or [{"type": "string"}]
        plain |= {"nullable": True} if len(real) < len(options) else {}
        return (real[0] if len(real) == 1 else {"anyOf": real}) | plain
    plain["type"] = kinds[0] if kinds else "string"
    if values := [node["const"]] if "const" in node else node.get("enum"):
        if all(isinstance(value, str) for value in values):
            plain["enum"] = values
        else:  # It has enums only of strings.
            plain["description"] = f"{node.get('description', '')} One of {json.dumps(values)}.".strip()
    if plain["type"] == "array":
        plain["items"] = openapi_schema(node["items"])
    if plain["type"] == "object" and isinstance(properties := node.get("properties"), dict):
        plain["properties"] = {name: openapi_schema(child) for name, child in properties.items()}
        plain["required"] = [name for name in node.get("required", ()) if name in properties]
    return plain


def strict_schema(root: dict[str, Any], *, all_required: bool = False) -> dict[str, Any] | None:
    """An output's schema in the subset that vendors enforce, or None if that would rule out a valid answer.

    Limits such as `minimum` are left to the prompt and to validation. With `all_required`, as OpenAI wants, a property
    may be optional only if its default is null.
    """
    nodes = 1000

    def visit(node: Any, refs: tuple[str, ...]) -> dict[str, Any]:
        nonlocal nodes
        if (nodes := nodes - 1) < 0 or not isinstance(node, dict) or node.keys() & OPEN_ENDED:
            raise ValueError
        if ref := node.get("$ref"):
            if ref in refs:
                raise ValueError
            beside = {key: value for key, value in node.items() if key != "$ref"}
            return visit(root["$defs"][ref.removeprefix("#/$defs/")] | beside, (*refs, ref))
        strict = {key: node[key] for key in ("description", "enum", "const") if key in node}
        if options := node.get("anyOf") or node.get("oneOf"):
            return strict | {"anyOf": [visit(option, refs) for option in options]}
        strict["type"] = node["type"]
        if "array" in node["type"]:
            strict["items"] = visit(node["items"], refs)
        if "object" in node["type"]:
            properties, required = node["properties"], node.get("required", [])
            has_default = any(
                child.get("default", ...) is not None for n, child in properties.items() if n not in required
            )
            if node.get("additionalProperties", False) is not False or (all_required and has_default):
                raise ValueError
            strict["properties"] = {name: visit(child, refs) for name, child in properties.items()}
            strict |= {"required": [*properties] if all_required else required, "additionalProperties": False}
        return strict

    try:
        return visit(root, ())
    except (ValueError, KeyError):
        return None


def _implied_type(node: dict[str, Any]) -> str:
    sample = {} if "properties" in node else [] if "items" in node else (node.get("enum") or [node.get("const")])[0]
    return {dict: "object", list: "array", bool: "boolean", int: "integer", float: "number"}.get(type(sample), "string")


class Toolbox(NamedTuple):
    """The tools of a request, ready to send."""

    specs: list[ToolSpec]
    encoded: bytes
    """Their JSON, joined by commas."""
    names: dict[str, str]
    """The real name of each alias."""
    parameters: dict[str, dict[str, str]]
    """By tool, the real name of each parameter that has an alias."""
