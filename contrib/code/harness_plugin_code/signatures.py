"""Tools as the Python functions that a script sees."""

import keyword
import re
from typing import Any

from harness_core import Run, Tool

RUN_CODE = "run_code"
SIMPLE_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
MAX_DEPTH = 3


def functions(run: Run) -> dict[str, Tool]:
    """The run's other tools, by names that Python accepts."""
    named = {name: tool for name, tool in run.tools.items() if _is_name(name) and name != RUN_CODE}
    for name, tool in run.tools.items():
        if not _is_name(name):
            spelled = re.sub(r"\W|^(?=\d)", "_", name)
            while spelled in named or keyword.iskeyword(spelled):
                spelled += "_"
            named[spelled] = tool
    return named


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def signature(name: str, tool: Tool) -> str:
    """One line. The tool's description is not repeated, because the model has that already."""
    schema = tool.parameters
    required, properties = schema.get("required", ()), schema.get("properties", {})
    parameters = [
        f"{each}: {_type(properties[each], schema)}{'' if each in required else ' = ...'}"
        for each in properties
        if _is_name(each)
    ]
    if awkward := [f"{each!r}: {_type(properties[each], schema)}" for each in properties if not _is_name(each)]:
        parameters.append(f"**{{{', '.join(awkward)}}}")
    return f"async def {name}({', '.join(['*', *parameters] if parameters else [])})"


def _type(schema: Any, root: dict[str, Any], depth: int = 0) -> str:
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return "Any"
    if isinstance(reference := schema.get("$ref"), str):
        return _type(root.get("$defs", {}).get(reference.rpartition("/")[2]), root, depth + 1)
    if "enum" in schema or "const" in schema:
        return f"Literal{schema.get('enum') or [schema.get('const')]}"
    kind = schema.get("type")
    options = [{**schema, "type": each} for each in kind] if isinstance(kind, list) else None
    if options := options or schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_type(option, root, depth + 1) for option in options)
    if kind == "array":
        return f"list[{_type(schema.get('items'), root, depth + 1)}]"
    if kind == "object":
        fields = [f"{key!r}: {_type(value, root, depth + 1)}" for key, value in schema.get("properties", {}).items()]
        return f"{{{', '.join(fields)}}}" if fields else "dict"
    return SIMPLE_TYPES.get(str(kind), "Any")
