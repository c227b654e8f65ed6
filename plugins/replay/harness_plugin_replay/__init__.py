"""Turns a stored session into a model, for regression tests that need no network."""

from argparse import ArgumentParser, Namespace
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING

from harness_core import Command, Model, ModelAdapter, ModelSpec, Plugins, hookimpl, lazy_exports, open_store, printable

if TYPE_CHECKING:
    from harness_plugin_replay.model import ReplayModel, assert_replays
    from harness_plugin_replay.recording import Recording

__all__ = ["Recording", "ReplayModel", "assert_replays"]


__getattr__ = lazy_exports(__name__, Recording="recording", ReplayModel="model", assert_replays="model")


async def _stored(plugins: Plugins, session: str) -> "Recording":
    from harness_plugin_replay.recording import Recording

    async with aclosing(await open_store(plugins)) as store:
        return await Recording.of(store, session)


class Adapter(ModelAdapter):
    """Makes the models that are named `replay:FILE`."""

    vendors = ("replay",)

    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins

    async def connect(self, spec: ModelSpec) -> Model:
        from harness_plugin_replay.model import ReplayModel
        from harness_plugin_replay.recording import Recording

        is_file = spec.name.endswith(".json")
        recording = Recording.load(spec.name) if is_file else await _stored(self._plugins, spec.name)
        return ReplayModel(recording, self._plugins.config.workspace)


async def _record(args: Namespace) -> int:
    recording = await _stored(args.plugins, args.session)
    recording.save(args.file)
    print(printable(f"Wrote {len(recording.steps)} steps to {args.file}."))
    return 0


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")
    parser.add_argument("file", metavar="FILE.json", type=Path)


@hookimpl
def harness_model_adapters(plugins: Plugins) -> list[ModelAdapter]:
    return [Adapter(plugins)]


@hookimpl
def harness_commands() -> list[Command]:
    return [Command("record", "Save a session as a recording to replay.", _record, _arguments)]
