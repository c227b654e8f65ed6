"""JSON schemas from Python signatures, and arguments checked against them."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial, reduce
from operator import or_
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, from_json, to_json

from harness_core.data.errors import ToolError, UsageError, explain
from harness_core.data.events import adapter_for

PARAMETERS = re.compile(
    r"^(?:Args|Arguments|Parameters):?\n(?!-)(?:(?:[ \t].*|[\w*]+(?: \(.*\))?: .*)?(?:\n|\Z))*"  # Google's style.
    r"|^Parameters\n-+\n(?:(?!.+\n-{3,}$).*(?:\n|\Z))*"  # NumPy's: up to the next heading.
    r"|^:(?:param|type) .*(?:\n[ \t].*)*\n?",  # Sphinx's.
    re.MULTILINE,
)
"""The parts of a docstring that describe parameters."""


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


def portable(annotation: Any) -> Any:
    """A type as pydantic takes it: text in `Annotated` is a description, and `typing.TypedDict` works before 3.12."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        notes = [Field(description=note) if isinstance(note, str) else note for note in arguments[1:]]
        inner = portable(arguments[0])
        changed = inner is not arguments[0] or any(isinstance(note, str) for note in arguments[1:])
        return Annotated[inner, *notes] if changed else annotation
    if is_typeddict(annotation):
        return _backported(annotation)
    inner = tuple(map(portable, arguments))
    if all(new is old for new, old in zip(inner, arguments, strict=True)):
        return annotation
    return reduce(or_, inner) if origin in (Union, UnionType) else origin[inner if len(inner) > 1 else inner[0]]


@cache
def _backported(cls: Any) -> Any:
    fields = {}
    for name, hint in get_type_hints(cls, include_extras=True).items():
        marked = get_origin(hint) in (Required, NotRequired)
        fields[name] = portable(hint) if marked or name in cls.__required_keys__ else NotRequired[portable(hint)]
    make: Any = typing_extensions.TypedDict
    copy = make(cls.__name__, fields)
    copy.__doc__ = cls.__doc__
    return copy


def json_schema(cls: Any) -> dict[str, Any]:
    """A type's JSON schema, as a model is shown it."""
    return adapter_for(portable(cls)).json_schema(schema_generator=LeanSchema)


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
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and issubclass(cls, base)


def _parameter_hints(function: Any) -> dict[str, Any]:
    """Not the return type: the model is never told it, and it may be imported only for type checking."""
    function = inspect.unwrap(function if inspect.isroutine(function) else function.__call__)
    wanted = {name: hint for name, hint in getattr(function, "__annotations__", {}).items() if name != "return"}
    return get_type_hints(
        SimpleNamespace(__annotations__=wanted), getattr(function, "__globals__", {}), include_extras=True
    )


class Signature:
    """A function's parameters as the model fills them in. A lone pydantic model stands for its fields."""

    def __init__(self, function: Callable[..., Any], inner: Callable[..., Any], injected: type) -> None:
        self._name = getattr(inner, "__name__", type(inner).__name__)
        try:
            hints = _parameter_hints(inner)
        except NameError as error:
            raise UsageError(f"The annotations of tool {self._name!r} cannot be resolved: {error}.") from error
        bound = function.keywords if isinstance(function, partial) else {}
        parameters = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and parameter.name not in bound
        ]
        self.injected: dict[str, type] = {
            p.name: get_origin(hints[p.name]) or hints[p.name] for p in parameters if _is(hints.get(p.name), injected)
        }
        self.positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        parameters = [parameter for parameter in parameters if parameter.name not in self.injected]
        self.names = [parameter.name for parameter in parameters]
        lone = hints.get(self.names[0]) if len(parameters) == 1 else None
        self._model: type[BaseModel]
        if lone and _is(lone, BaseModel):
            self._model, self._whole = lone, True
            return
        doc = inspect.getdoc(inner) or ""
        # Fields are numbered, because a parameter may be called `json`, `schema` or `_private`.
        fields: dict[str, Any] = {
            f"f{index}": (
                Annotated[portable(hints.get(p.name, Any)), Field(alias=p.name, **_documented(p.name, doc))],
                ... if p.default is p.empty else p.default,
            )
            for index, p in enumerate(parameters)
        }
        self._model, self._whole = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields), False

    @staticmethod
    def summary(function: Callable[..., Any]) -> str:
        """The docstring, without what it says of the parameters, which goes in the schema."""
        return re.sub(r"\n{3,}", "\n\n", PARAMETERS.sub("", inspect.getdoc(function) or "")).strip()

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
            checked = self._model.model_validate_json(
                to_json(arguments)
            )  # As JSON, a string is a valid date even if strict.
        except ValidationError as error:
            misnamed = any(fault["type"] in ("missing", "extra_forbidden") for fault in error.errors())
            valid = f". Its arguments are: {', '.join(self.schema['properties']) or 'none'}." if misnamed else ""
            raise ToolError(f"Invalid arguments. {explain(error)}{valid}") from error
        if self._whole:
            return {self.names[0]: checked}
        return dict(zip(self.names, vars(checked).values(), strict=True))


def _documented(name: str, doc: str) -> dict[str, Any]:
    """A parameter's description, from a docstring in Google, Sphinx or NumPy style."""
    if not (section := "\n".join(PARAMETERS.findall(doc))):
        return {}
    start = rf"^(?P<indent> *)(?::param (?:\S+ )?{name}:|{name}(?: \(.*?\))?:|{name}(?: : .*)?$)"
    found = re.search(rf"{start}(?P<text>.*(?:\n(?P=indent) +\S.*)*)", section, re.MULTILINE)
    return {"description": " ".join(found["text"].split())} if found else {}
