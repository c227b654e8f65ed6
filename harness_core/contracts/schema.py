"""JSON schemas from Python signatures, and arguments checked against them."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, from_json

from harness_core.data.errors import ToolError, UsageError, explain
from harness_core.data.events import adapter_for

SECTION = re.compile(r"^(?:Args|Arguments|Parameters):?\n(?:-+\n)?|^(?=:param )", re.MULTILINE)


class LeanSchema(GenerateJsonSchema):
    """Leaves out what costs tokens on every request and tells the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        result.pop("title", None)
        return result

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        inner = schema["schema"]
        if schema.get("default", ...) is None and inner["type"] == "nullable":
            return self.generate_inner({**inner["schema"], **_metadata(inner)})  # Leaving it out says null.
        return super().default_schema(schema)


def _metadata(schema: Any) -> Any:
    return {"metadata": schema["metadata"]} if "metadata" in schema else {}


def json_schema(cls: Any) -> dict[str, Any]:
    """A type's JSON schema, as a model is shown it."""
    return adapter_for(cls).json_schema(schema_generator=LeanSchema)


def decode_containers(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Some models send a list or an object as a JSON string. Decode it where no string would be valid."""
    decoded = dict(arguments)
    for name, value in arguments.items():
        looks_like_one = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
        if looks_like_one and _wants_container(schema.get("properties", {}).get(name), schema):
            with suppress(ValueError):
                decoded[name] = from_json(value)
    return decoded


def _wants_container(schema: Any, root: dict[str, Any]) -> bool:
    def types(node: Any) -> set[str]:
        if not isinstance(node, dict):
            return {"any"}
        if "$ref" in node:
            return {str(root.get("$defs", {}).get(node["$ref"].rpartition("/")[2], {}).get("type", "any"))}
        if options := node.get("anyOf") or node.get("oneOf"):
            return {name for option in options for name in types(option)}
        named = node.get("type", "any")
        return set(named) if isinstance(named, list) else {named}

    return types(schema) <= {"array", "object", "null"}


def _is(annotation: Any, base: type) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, base)


class Signature:
    """A function's parameters as the model fills them in. A lone pydantic model stands for its fields."""

    def __init__(self, function: Callable[..., Any], inner: Callable[..., Any], injected: type) -> None:
        self._name = getattr(inner, "__name__", type(inner).__name__)
        try:
            hints = get_type_hints(inner if inspect.isroutine(inner) else inner.__call__, include_extras=True)  # type: ignore[operator]
        except NameError as error:
            raise UsageError(f"The annotations of tool {self._name!r} cannot be resolved: {error}.") from error
        bound = function.keywords if isinstance(function, partial) else {}
        parameters = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and parameter.name not in bound
        ]
        self.injected: dict[str, type] = {p.name: hints[p.name] for p in parameters if _is(hints.get(p.name), injected)}
        parameters = [parameter for parameter in parameters if parameter.name not in self.injected]
        self._names = [parameter.name for parameter in parameters]
        lone = hints.get(self._names[0]) if len(parameters) == 1 else None
        self._model: type[BaseModel]
        if lone and _is(lone, BaseModel):
            self._model, self._whole = lone, True
            return
        doc = inspect.getdoc(inner) or ""
        # Fields are numbered, because a parameter may be called `json`, `schema` or `_private`.
        fields: dict[str, Any] = {
            f"f{index}": (
                Annotated[hints.get(p.name, Any), Field(alias=p.name, **_documented(p.name, doc))],
                ... if p.default is p.empty else p.default,
            )
            for index, p in enumerate(parameters)
        }
        self._model, self._whole = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields), False

    @staticmethod
    def summary(function: Callable[..., Any]) -> str:
        """The docstring, up to where it starts on the parameters."""
        return SECTION.split(inspect.getdoc(function) or "", maxsplit=1)[0].strip()

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of the arguments."""
        schema = self._model.model_json_schema(schema_generator=LeanSchema)
        schema.pop("description", None)
        if not self._whole:
            del schema["additionalProperties"]
        return schema

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments for the function, or a `ToolError` that says what to fix."""
        try:
            checked = self._model.model_validate(arguments)
        except ValidationError as error:
            misnamed = any(fault["type"] in ("missing", "extra_forbidden") for fault in error.errors())
            valid = f". Its arguments are: {', '.join(self.schema['properties']) or 'none'}." if misnamed else ""
            raise ToolError(f"Invalid arguments. {explain(error)}{valid}") from error
        if self._whole:
            return {self._names[0]: checked}
        return dict(zip(self._names, vars(checked).values(), strict=True))


def _documented(name: str, doc: str) -> dict[str, Any]:
    """A parameter's description, from a docstring in Google, Sphinx or NumPy style."""
    section = "".join(SECTION.split(doc, maxsplit=1)[1:])
    start = rf"^(?P<indent> *)(?::param (?:\S+ )?{name}:|{name}(?: \(.*?\))?:|{name}(?: : .*)?$)"
    found = re.search(rf"{start}(?P<text>.*(?:\n(?P=indent) +\S.*)*)", section, re.MULTILINE)
    return {"description": " ".join(found["text"].split())} if found else {}
