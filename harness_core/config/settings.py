"""Where settings come from, and how the layers become one validated model for each owner."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, SecretStr, ValidationError

from harness_core.config.options import CoreSettings, Harmless, NotRemembered
from harness_core.config.trust import Trust
from harness_core.config.userdata import read_versioned
from harness_core.errors import UsageError, suggest

M = TypeVar("M", bound=BaseModel)
WORKSPACE_FILE = "harness.toml"
SWITCHES_FILE, SWITCHES_FORMAT = "plugins.json", 1


class Typed(str):
    """A value typed as a variable or after `--set`: text that may stand for a list or a table."""


@dataclass
class Layer:
    origin: str
    values: dict[str, Any]
    is_file: bool = False
    trusted: bool = True

    def table(self, name: str) -> dict[str, Any]:
        """A plugin's values, or with "", the kernel's."""
        if not name:
            return {k: v for k, v in self.values.items() if k in CoreSettings.model_fields or not _is_table(v)}
        table = self.values.get(name, {})
        return table.model_dump(exclude_unset=True) if isinstance(table, BaseModel) else dict(table)


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping | BaseModel)


def merged(lower: Mapping[str, Any], higher: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged, and anything else is replaced."""
    result = dict(lower)
    for key, value in higher.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def nested(path: list[str], value: object) -> dict[str, Any]:
    return {path[0]: nested(path[1:], value) if path[1:] else value}


def holds(annotation: Any, *containers: type) -> bool:
    """Whether an annotation is one of these types, or a union with one."""
    cls = get_origin(annotation) or annotation
    if isinstance(cls, type) and issubclass(cls, containers):
        return True
    return cls not in (list, dict, tuple, set) and any(holds(option, *containers) for option in get_args(annotation))


def _untyped(value: Any, annotation: Any = Any) -> Any:
    if isinstance(value, dict):
        return {key: _untyped(item) for key, item in value.items()}
    if not isinstance(value, Typed):
        return value
    is_list = holds(annotation, list, tuple, set)
    if annotation is Any or holds(annotation, dict, BaseModel) or (is_list and value.startswith("[")):
        with suppress(ValueError):
            return json.loads(value)
    if is_list and not holds(annotation, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return str(value)


def secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        yield from secrets_in(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item)


def _defaults_suffice(model: type[BaseModel]) -> bool:
    checked = model.__pydantic_decorators__.model_validators or model.model_config.get("validate_default")
    return not checked and not any(f.is_required() or f.validate_default for f in model.model_fields.values())


def _variables() -> dict[str, Any]:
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
                values = merged(values, nested(path, Typed(value)))
    return values


def _parse_toml(path: Path, content: bytes) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path} is not UTF-8 (at line {line}). Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        last_line = f"line {len(content.splitlines())}, the end of the file"
        raise UsageError(f"{path} is not valid TOML: {str(error).replace('end of document', last_line)}") from error


def user_folders() -> tuple[Path, Path]:
    """The folders for the user's data and for their configuration."""
    if home := os.environ.get("HARNESS_HOME"):
        return (Path(home).expanduser().resolve(),) * 2
    import platformdirs

    return platformdirs.user_data_path("harness", False), platformdirs.user_config_path("harness", False)


class Config:
    """All layers of settings for one workspace. With `lenient`, faults become warnings."""

    def __init__(
        self,
        workspace: str | Path = ".",
        given: Mapping[str, Any] | None = None,
        *,
        restored: Mapping[str, Any] | None = None,
        lenient: bool = False,
    ) -> None:
        self.workspace = Path(workspace).expanduser().resolve()
        if not self.workspace.is_dir():
            raise UsageError(f"The workspace {self.workspace} is not a folder.")
        self.home, config_folder = user_folders()
        self.user_file = config_folder / "config.toml"
        self.trust = Trust(self.home)
        self.warnings: list[str] = []
        """Shown to the user at the start of the next run. Plugins may add to it."""
        self.remembered: dict[str, Any] = {}
        self.secrets: list[str] = []
        self.restored = restored is not None
        """Whether it was made to carry on a session."""
        self._lenient = lenient
        switched_off = read_versioned(self.home / SWITCHES_FILE, SWITCHES_FORMAT).get("disable")
        self.layers = [
            *self._file(self.user_file),
            Layer("`harness plugins disable`", {"disable": switched_off} if switched_off else {}, is_file=True),
            *self._file(self.workspace / WORKSPACE_FILE),
            Layer("the HARNESS_ variables", _variables()),
            Layer("the session's settings", dict(restored or {})),
            Layer("the flags or arguments", dict(given or {})),
        ]
        self.core = self.resolve("", CoreSettings)
        self.disabled: dict[str, Layer] = {}
        """Unlike other lists, `disable` adds up over the layers. A later `require` takes a name off it."""
        for layer in (layer for layer in self.layers if layer.trusted):
            for name in _untyped(layer.values.get("require"), list) or ():
                self.disabled.pop(name, None)
            self.disabled |= dict.fromkeys(_untyped(layer.values.get("disable"), list) or (), layer)
        if by_hand := [name for name, layer in self.disabled.items() if not layer.is_file]:
            self.remembered["disable"] = by_hand

    def _fault(self, error: UsageError) -> None:
        if not self._lenient:
            raise error
        self.warnings.append(str(error))

    def _file(self, path: Path) -> list[Layer]:
        try:
            content = path.read_bytes()
            trusted = path == self.user_file or self.trust.covers(path, content)
            return [Layer(str(path), _parse_toml(path, content), is_file=True, trusted=trusted)]
        except FileNotFoundError:
            pass
        except OSError as error:
            self._fault(UsageError(f"{path} cannot be read: {error.strerror}."))
        except UsageError as error:
            self._fault(error)
        return []

    def read_trusted(self, path: Path) -> bytes | None:
        """A workspace file that can run a program or widen a permission; None if absent or not trusted.

        List it in your plugin's `trusted_files`, so that `harness trust` covers it.
        """
        if not path.is_file():
            return None
        content = path.read_bytes()
        if self.trust.covers(path, content):
            return content
        self.warnings.append(f"{path} is ignored until you review it and run `harness trust`.")
        return None

    def given(self, table: str) -> dict[str, Any]:
        """What this very command's flags or this program's arguments set for a plugin, unvalidated."""
        return self.layers[-1].table(table)

    @property
    def model_of_key(self) -> str | None:
        """The model that the key is for: the one set beside it, even if a later layer chooses another."""
        keyed = [
            layer.values for layer in self.layers if layer.trusted and {"api_key", "api_key_env"} & {*layer.values}
        ]
        return (keyed[-1].get("model") if keyed else None) or self.core.model

    def table_names(self) -> dict[str, Layer]:
        return {k: layer for layer in self.layers for k in layer.values.keys() - layer.table("").keys()}

    def resolve(self, table: str, model: type[M]) -> M:
        """The settings of one plugin, or with "", of the kernel."""
        prefix, fields = f"{table}." if table else "", model.model_fields
        values: dict[str, Any] = {}
        by_hand: dict[str, Any] = {}
        origins: dict[str, str] = {}
        for layer in self.layers:
            if table and not _is_table(layer.values.get(table, {})):
                continue  # Reported as an unknown setting of the kernel.
            ignored = []
            for key, value in layer.table(table).items():
                if not layer.trusted and (key not in fields or Harmless not in fields[key].metadata):
                    ignored.append(prefix + key)
                elif key not in fields:
                    hint = suggest(prefix + key, [prefix + name for name in fields])
                    self._fault(UsageError(f"Unknown setting {prefix + key!r} in {layer.origin}.{hint}"))
                else:
                    update = {key: _untyped(value, fields[key].annotation)}
                    values, origins[key] = merged(values, update), layer.origin
                    by_hand = by_hand if layer.is_file else merged(by_hand, update)
            if ignored:
                self.warnings.append(
                    f"{layer.origin} sets {', '.join(ignored)}: ignored until you review it and run `harness trust`."
                )
        if not values and _defaults_suffice(model):
            return model.model_construct()  # Building a validator for each plugin would slow every start.
        try:
            settings = model.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            path = [str(step) for step in first["loc"]]
            origin = f" in {origins[path[0]]}" if path and path[0] in origins else ""
            name = (prefix + ".".join(path)).rstrip(".")
            self._fault(UsageError(f"Bad setting {name!r}{origin}: {first['msg']}."))
            return model.model_construct()
        self.secrets += secrets_in(settings)
        self._remember(table, settings, by_hand)
        return settings

    def _remember(self, table: str, settings: BaseModel, by_hand: dict[str, Any]) -> None:
        for key, value in by_hand.items():
            if NotRemembered in type(settings).model_fields[key].metadata or any(secrets_in(getattr(settings, key))):
                continue
            with suppress(TypeError):  # A function or an object belongs to the program.
                plain = json.loads(json.dumps(value, default=os.fspath))
                (self.remembered.setdefault(table, {}) if table else self.remembered)[key] = plain
