"""How the layers of settings become one validated model for the kernel, and one for each plugin."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from pydantic import BaseModel, SecretStr, ValidationError

from harness_core.contracts.settings import CoreSettings, Harmless, NotRemembered
from harness_core.data.entries import Configured
from harness_core.data.errors import UsageError, suggest
from harness_core.settings.layers import MAX_TOML_BYTES, Layer, from_variables, is_table, merged, parse_toml, parsed
from harness_core.settings.trust import Trust
from harness_core.storage.files import read_limited, read_versioned, write_private, write_versioned

M = TypeVar("M", bound=BaseModel)
WORKSPACE_FILE = "harness.toml"
SWITCHES_FILE, SWITCHES_FORMAT = "plugins.json", 1
KEPT_FORMAT = 1


def secrets_in(value: Any) -> Iterator[str]:
    """The value of every `SecretStr` in nested settings."""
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


def user_folders() -> tuple[Path, Path]:
    """The folders for the user's data and for their configuration."""
    if home := os.environ.get("HARNESS_HOME"):
        return (Path(home).expanduser().resolve(),) * 2
    return platformdirs.user_data_path("harness", False), platformdirs.user_config_path("harness", False)


class Config:
    """Where the agent works, and all its settings. A hook gets it as `config`.

    With `lenient`, faults in the settings become warnings.
    """

    def __init__(
        self,
        workspace: str | Path | None = ".",
        given: Mapping[str, Any] | None = None,
        *,
        restored: Configured | None = None,
        lenient: bool = False,
    ) -> None:
        self.has_workspace = workspace is not None or bool(restored and restored.has_workspace)
        """Whether the agent was given a folder. If not, no settings file is read, not even the user's own."""
        self.workspace = Path(workspace or (restored.workspace if restored else ".")).expanduser().resolve()
        """The folder to work in. Without `has_workspace` it is the current one: see `may_use_workspace`."""
        if self.has_workspace and not self.workspace.is_dir():
            raise UsageError(f"The workspace {self.workspace} is not a folder.")
        data_folder, config_folder = user_folders()
        self.home = data_folder
        """The user's data folder, where a plugin may keep files."""
        self.user_file = config_folder / "config.toml"
        self.trust = Trust(self.home)
        self.warnings: list[str] = []
        """Shown to the user at the start of the next run. Plugins may add to it."""
        self.remembered: dict[str, Any] = {}
        """The settings that did not come from a file, which the log keeps for a resume."""
        self.secrets: list[str] = []
        self.restored = restored is not None
        """Whether it was made to carry on a session."""
        self._lenient = lenient
        self.layers = [
            *(self._files() if self.has_workspace else ()),
            Layer("the HARNESS_ variables", from_variables()),
            Layer("the session's settings", _restored_settings(restored, given or {}) if restored else {}),
            Layer("the flags or arguments", dict(given or {})),
        ]
        self.core = self.resolve("", CoreSettings)
        """The kernel's own settings."""
        self.disabled: dict[str, Layer] = {}
        """Unlike other lists, `disable` adds up over the layers. A later `require` takes a name off it."""
        for layer in (layer for layer in self.layers if layer.trusted):
            for name in parsed(layer.values.get("require"), list) or ():
                self.disabled.pop(name, None)
            self.disabled |= dict.fromkeys(parsed(layer.values.get("disable"), list) or (), layer)
        if by_hand := [name for name, layer in self.disabled.items() if not layer.is_file]:
            self.remembered["disable"] = by_hand

    def _fault(self, error: UsageError) -> None:
        if not self._lenient:
            raise error
        self.warnings.append(str(error))

    def _files(self) -> list[Layer]:
        switched_off = read_versioned(self.home / SWITCHES_FILE, SWITCHES_FORMAT).get("disable", [])
        switches = Layer("`harness plugins disable`", {"disable": switched_off}, is_file=True)
        kept = Layer(str(self._kept_file), self._kept(), is_file=True)
        return [*self._file(self.user_file), switches, *self._file(self.workspace / WORKSPACE_FILE), kept]

    @property
    def _kept_file(self) -> Path:
        return self.home / "workspaces" / f"{sha256(os.fsencode(self.workspace)).hexdigest()[:16]}.json"

    def _kept(self) -> dict[str, Any]:
        return dict(read_versioned(self._kept_file, KEPT_FORMAT).get("settings", {}))

    def keep(self, settings: Mapping[str, Any]) -> Path:
        """Save settings that the user has chosen for this workspace, from its next harness on. Returns their file."""
        data = {"workspace": str(self.workspace), "settings": merged(self._kept(), settings)}
        write_versioned(self._kept_file, KEPT_FORMAT, data)
        return self._kept_file

    def _file(self, path: Path) -> list[Layer]:
        try:
            content = read_limited(path, MAX_TOML_BYTES)
            trusted = path == self.user_file or self.trust.covers(path, content)
            return [Layer(str(path), parse_toml(path, content), is_file=True, trusted=trusted)]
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
        try:
            content = read_limited(path)
        except UsageError as error:
            self.warnings.append(f"{error} It is ignored.")
            return None
        if self.trust.covers(path, content):
            return content
        self.warnings.append(f"{path} is ignored until you review it and run `harness trust`.")
        return None

    def is_news(self, text: str) -> bool:
        """True only the first time that this user's harness is given the text: for what is worth saying just once."""
        marker = self.home / "said" / sha256(text.encode(errors="replace")).hexdigest()[:32]
        if os.path.exists(marker):
            return False
        with suppress(OSError):  # Then it is said again.
            write_private(marker, b"")
        return True

    def may_use_workspace(self, plugin: str) -> bool:
        """Whether a plugin may read the folder and the user's personal files: there is a workspace, or it was named."""
        named = [*self.core.require, *(self.core.only or ()), *self.layers[-1].values, *self.layers[-2].values]
        return self.has_workspace or plugin in named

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
        """Each name that has a table of settings, and the last layer that gives it one."""
        return {k: layer for layer in self.layers for k in layer.values.keys() - layer.table("").keys()}

    def resolve(self, table: str, model: type[M]) -> M:
        """The settings of one plugin, or with "", of the kernel."""
        prefix, fields = f"{table}." if table else "", model.model_fields
        spellings = {name.lower(): name for name in fields}  # The names of variables are read in lower case.
        values: dict[str, Any] = {}
        by_hand: dict[str, Any] = {}
        origins: dict[str, str] = {}
        for layer in self.layers:
            if table and not is_table(layer.values.get(table, {})):
                continue  # Reported as an unknown setting of the kernel.
            ignored = []
            for written, value in layer.table(table).items():
                key = written if layer.is_file else spellings.get(written, written)
                if not layer.trusted and (key not in fields or Harmless not in fields[key].metadata):
                    ignored.append(prefix + key)
                elif key not in fields:
                    hint = suggest(prefix + key, [prefix + name for name in fields])
                    self._fault(UsageError(f"Unknown setting {prefix + key!r} in {layer.origin}.{hint}"))
                else:
                    update = {key: parsed(value, fields[key].annotation)}
                    values, origins[key] = merged(values, update), layer.origin
                    by_hand = by_hand if layer.is_file else merged(by_hand, update)
            if ignored:
                self.warnings.append(
                    f"{layer.origin} sets {', '.join(ignored)}: ignored until you review it and run `harness trust`."
                )
        if table in self.layers[-1].values or table in self.layers[-2].values:
            self.remembered.setdefault(table, {})  # Even an empty table names its plugin.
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


def _restored_settings(setup: Configured, given: Mapping[str, Any]) -> dict[str, Any]:
    """The logged settings. The URL and the key's variable hold only for the endpoint that they were for."""
    settings = dict(setup.settings)
    if setup.model:
        settings["model"] = setup.model
    model = given.get("model") or setup.model
    same_vendor = model == setup.model or (setup.base_url and not _prefix(model) - _prefix(setup.model))
    if setup.model and same_vendor and not given.get("base_url"):
        settings |= {"base_url": setup.base_url, "api_key_env": setup.key_variable}
        if setup.key_variable:
            settings["api_key"] = None
    return settings


def _prefix(model: object) -> set[str]:
    return {model.partition(":")[0]} if isinstance(model, str) and ":" in model else set()
