"""Makes the harness for a session, with a model even if the user has set none."""

import asyncio
import inspect
import os
import pkgutil
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness_core.api.harness import Harness
from harness_core.contracts.models import Discovered
from harness_core.contracts.store import Store
from harness_core.contracts.threads import awaited
from harness_core.data.errors import UnknownSession, UsageError, explain

NO_MODEL = "No model is set, and no vendor's key or local server was found."
"""What to say when `discover` finds nothing."""


async def discover(harness: Harness) -> list[Discovered]:
    """The models that the adapters can use as things are, the best first."""
    adapters = harness.plugins.collect("harness_model_adapters")
    found = await asyncio.gather(*(adapter.discover() for _, adapter in adapters))
    return [model for models in found for model in models]


async def open_harness(
    session: str | None,
    arguments: dict[str, Any],
    *,
    tell: Callable[[str], object],
    choose: Callable[[Harness], Awaitable[dict[str, str]]] | None = None,
) -> Harness:
    """A harness made from `arguments`, and set up as the session was if that exists.

    If no model is set, `tell` hears which was discovered. If none is, `choose` gives the settings that name one.
    """
    harness = await _harness_for(session, arguments)
    core = harness.config.core
    if core.model or not harness.plugins.collect("harness_model_adapters"):
        return harness
    if core.base_url or core.api_key or core.api_key_env:  # A guess could send a key where it does not belong.
        raise UsageError("A URL or a key is set, but not the model that it is for. Pass --model, or set HARNESS_MODEL.")
    if found := await discover(harness):
        chosen = {"model": found[0].model}
        tell(f"Using {found[0].model}, because {found[0].why}. To choose another: --model NAME")
    elif choose:
        chosen = await choose(harness)
    else:
        raise UsageError(f"{NO_MODEL} Set your vendor's key, or pass --model NAME --base-url URL.")
    return await _harness_for(session, {**arguments, **chosen})


async def _harness_for(session: str | None, arguments: dict[str, Any]) -> Harness:
    if session is not None:
        with suppress(UnknownSession):
            return await Harness.restore(session, **arguments)
    return Harness(**{**arguments, "workspace": arguments.get("workspace") or "."})


async def load_app(args: Namespace, own_table: str = "") -> object:
    """What `--app MODULE:FUNCTION` names, or returns. Flags may then set only the plugin `own_table`."""
    if ignored := sorted(set(args.settings) - {own_table}) + ["workspace"] * bool(args.workspace):
        raise UsageError(
            f"With --app, your function sets the harness up, so flags cannot set {', '.join(ignored)}. "
            "Set it there, or in a HARNESS_ variable."
        )
    sys.path.insert(0, os.getcwd())
    try:
        named = pkgutil.resolve_name(args.app)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Cannot load --app {args.app}, which should be MODULE:FUNCTION. {explain(error)}") from error
    return await awaited(named()) if inspect.isroutine(named) or isinstance(named, type | partial) else named


async def latest_session(store: Store, workspace: Path) -> str:
    """The id of the session that was last used in a workspace, or a `UsageError`."""
    for found in await store.sessions(workspace=str(workspace), limit=1):
        return found.id
    raise UsageError(f"There is no session in {workspace}.")
