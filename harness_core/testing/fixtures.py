"""Fixtures that pytest finds by itself wherever harness-core is installed."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from harness_core.api.harness import Harness
from harness_core.testing import ScriptedModel, ScriptedServer


@pytest.fixture
def harness_home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty data folder, and none of the user's own HARNESS_ variables."""
    for name in [name for name in os.environ if name.startswith("HARNESS_")]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("harness-home")
    monkeypatch.setenv("HARNESS_HOME", str(home))
    return home


@pytest.fixture
def workspace(tmp_path: Path) -> Path:
    """An empty folder for the agent to work in."""
    (tmp_path / "workspace").mkdir()
    return tmp_path.resolve() / "workspace"


@pytest.fixture
def make_harness(harness_home: Path, workspace: Path) -> Callable[..., Harness]:
    """`make_harness(*replies, **arguments)`: a harness whose `agent.model` is a `ScriptedModel`.

    No installed plugin is loaded unless `only` names it; `only=None` loads all.
    """

    def make(*replies: Any, **arguments: Any) -> Harness:
        return Harness(**{"model": ScriptedModel(*replies), "workspace": workspace, "only": [], **arguments})

    return make


@pytest.fixture
def scripted_server() -> Iterator[Callable[..., ScriptedServer]]:
    """`scripted_server(*replies)`: a `ScriptedServer` that runs until the test ends."""
    with ExitStack() as stack:
        yield lambda *replies, **options: stack.enter_context(ScriptedServer(*replies, **options))
