"""The sources of settings: files, variables and arguments, each read into a layer of plain values."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from harness_core.contracts.settings import CoreSettings
from harness_core.data.errors import UsageError, suggest

MAX_TOML_BYTES = 256 * 1024
# More parts than any setting has. The parser's time grows with the square of their number.
LONG_DOTTED_KEY = re.compile(
    r"""(?<![\w-])(?:(?:[\w-]++|"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+')[ \t]*+\.[ \t]*+){32}"""
)


class Unparsed(str):
    """A value typed as a variable or after `--set`: text that may stand for a list or a table."""


@dataclass
class Layer:
    """The values of one source. `origin` names it in messages."""

    origin: str
    values: dict[str, Any]
    is_file: bool = False
    trusted: bool = True

    def table(self, name: str) -> dict[str, Any]:
        """A plugin's values, or with "", the kernel's."""
        if not name:
            return {k: v for k, v in self.values.items() if k in CoreSettings.model_fields or not is_table(v)}
        table = self.values.get(name, {})
        return table.model_dump(exclude_unset=True) if isinstance(table, BaseModel) else dict(table)


def is_table(value: object) -> bool:
    """Whether a value could be a plugin's table of settings."""
    return isinstance(value, Mapping | BaseModel)


def merged(lower: Mapping[str, Any], higher: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged, and anything else is replaced."""
    result = dict(lower)
    for key, value in higher.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def nested(path: list[str], value: object) -> dict[str, Any]:
    """A value inside tables, one for each name of a dotted path."""
    return {path[0]: nested(path[1:], value) if path[1:] else value}


def holds(annotation: Any, *containers: type) -> bool:
    """Whether an annotation is one of these types, or a union with one."""
    cls = get_origin(annotation) or annotation
    if isinstance(cls, type) and issubclass(cls, containers):
        return True
    return cls not in (list, dict, tuple, set) and any(holds(option, *containers) for option in get_args(annotation))


def parsed(value: Any, annotation: Any = Any) -> Any:
    """A value with its `Unparsed` text turned into what a field of this type expects."""
    if isinstance(value, dict):
        return {key: parsed(item) for key, item in value.items()}
    if not isinstance(value, Unparsed):
        return value
    is_list = holds(annotation, list, tuple, set)
    if annotation is Any or holds(annotation, dict, BaseModel) or (is_list and value.startswith("[")):
        with suppress(ValueError):
            return json.loads(value)
    if is_list and not holds(annotation, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return str(value)


def from_variables() -> dict[str, Any]:
    """The settings in the HARNESS_ variables."""
    values: dict[str, Any] = {}
    for variable, value in os.environ.items():
        if variable.startswith("HARNESS_") and variable != "HARNESS_HOME" and value:
            path = variable.removeprefix("HARNESS_").lower().split("__")
            # Other products use this prefix too, so a name that is nothing like ours is not an error.
            if (
                path[1:]
                or path[0] in CoreSettings.model_fields
                or suggest(path[0], CoreSettings.model_fields, cutoff=0.8)
            ):
                values = merged(values, nested(path, Unparsed(value)))
    return values


def parse_toml(path: Path, content: bytes) -> dict[str, Any]:
    """A settings file's values, or a `UsageError` that says where the fault is."""
    import tomllib  # Many starts have no file to read.

    try:
        text = content.decode("utf-8-sig")
        if LONG_DOTTED_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path} is not UTF-8 (at line {line}). Save it as UTF-8.") from error
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        last_line = f"line {len(content.splitlines())}, the end of the file"
        raise UsageError(f"{path} is not valid TOML: {str(error).replace('end of document', last_line)}") from error
