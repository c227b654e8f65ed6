"""Tells when a change has broken the syntax of a Python, JSON, TOML or YAML file."""

import ast
import json
import os
import tomllib
import warnings
from collections.abc import Callable

MAX_BYTES, MAX_YAML_BYTES, MAX_YAML_DEPTH = 2_000_000, 200_000, 100
"""A larger file is not checked, because parsing it would take seconds."""


def newly_broken(path: str, before: bytes, after: bytes) -> str:
    """A sentence on the fault, if the file parsed before and no longer does."""
    language, check = _CHECKS.get(os.path.splitext(path)[1].lower(), ("", None))
    if not check or len(after) > (MAX_YAML_BYTES if language == "YAML" else MAX_BYTES):
        return ""
    try:
        if (fault := check(after)) and not check(before):
            return f"The change was made, but the file is no longer valid {language}: {fault}. Fix that next."
    except (ValueError, RecursionError, MemoryError):  # The parser cannot tell.
        pass
    return ""


def _python(data: bytes) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(data)
    except SyntaxError as error:
        return f"{error.msg}, at line {error.lineno}"
    return ""


def _json(data: bytes) -> str:
    try:
        json.loads(data)
    except json.JSONDecodeError as error:
        return f"{error.msg}, at line {error.lineno}"
    return ""


def _toml(data: bytes) -> str:
    text = data.decode("utf-8-sig")
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        return str(error).replace("end of document", f"line {len(text.splitlines())}")
    return ""


def _yaml(data: bytes) -> str:
    """Only parsed, never built, so that custom tags pass and aliases are not expanded."""
    import yaml

    depth = 0
    try:
        for event in yaml.parse(data, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise RecursionError
    except yaml.MarkedYAMLError as error:
        return f"{error.problem}, at line {error.problem_mark.line + 1 if error.problem_mark else 1}"
    except yaml.YAMLError as error:
        return str(error).splitlines()[0]
    return ""


_CHECKS: dict[str, tuple[str, Callable[[bytes], str]]] = {
    ".py": ("Python", _python),
    ".pyi": ("Python", _python),
    ".json": ("JSON", _json),
    ".toml": ("TOML", _toml),
    ".yaml": ("YAML", _yaml),
    ".yml": ("YAML", _yaml),
}
