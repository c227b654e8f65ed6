"""Takes a session back: it stops the jobs, logs the way back, restores the files, and branches the conversation."""

import asyncio
from dataclasses import dataclass, field
from threading import Event

from harness_core import Harness, Run, UsageError
from harness_plugin_rewind.caveats import gone, unrecorded
from harness_plugin_rewind.entries import Rewound
from harness_plugin_rewind.plan import Choices, Plan, make_plan, name_changed_ignored_folders
from harness_plugin_rewind.recorder import Recorder
from harness_plugin_rewind.restore import Restorer
from harness_plugin_rewind.routes import Route, route_of_undo, route_to_turn
from harness_plugin_rewind.store import Snapshots
from harness_plugin_rewind.workspace import Workspace
from harness_plugin_shell import stop_jobs


@dataclass
class Request:
    """What the user asked for."""

    turn: int | None = None
    undo: bool = False
    dry_run: bool = False
    choices: Choices = field(default_factory=Choices)


@dataclass
class Outcome:
    """What a rewind did, or would do."""

    route: Route
    files: Plan
    jobs: int
    caveats: list[str]


async def rewind(harness: Harness, recorder: Recorder, session: str, request: Request) -> Outcome:
    """If this is interrupted, the same request does the rest, and an undo takes back what was done."""
    if parent := (await harness.store.info(session)).parent:
        raise UsageError(f"Session {session!r} is a child. Rewind the session that it works for, {parent!r}.")
    async with harness.open(session) as run:
        route = route_of_undo(run.log) if request.undo else route_to_turn(run.log, request.turn)
        jobs = 0 if request.dry_run else await stop_jobs(harness.config.home, session)
        workspace = Workspace(run.workspace, recorder.settings)
        plan, caveats = await recorder.use(run, lambda snapshots: _plan(snapshots, workspace, route, request.choices))
        outcome = Outcome(route, plan, jobs, unrecorded(run.log, route.dropped) + caveats)
        if not request.dry_run:
            await _restore(run, recorder, workspace, outcome)
            await _go_back(run, route)
        return outcome


def _plan(snapshots: Snapshots, workspace: Workspace, route: Route, choices: Choices) -> tuple[Plan, list[str]]:
    caveats = snapshots.close_killed(route.keys) + gone(snapshots, route.keys, route.dropped)
    changes = snapshots.changes(route.keys)
    plan = make_plan(workspace, changes, choices)
    if since := snapshots.first_command(route.keys):
        recorded = {change.path for change in changes}
        name_changed_ignored_folders(plan, snapshots.scanner.listing, snapshots.ignored_paths(), recorded, since)
    return plan, caveats


async def _restore(run: Run, recorder: Recorder, workspace: Workspace, outcome: Outcome) -> None:
    start, stop = outcome.route.start, Event()
    restorer = await recorder.use(run, lambda snapshots: Restorer(workspace, snapshots, outcome.files))
    await recorder.use(run, lambda _: restorer.store_way_back(start.key))
    run.append(start)
    await run.commit(sync=True)
    try:
        await recorder.use(run, lambda _: restorer.apply(stop))
    except asyncio.CancelledError:
        stop.set()
        await recorder.use(run, lambda _: None)  # The session stays held until the last write is over.
        raise


async def _go_back(run: Run, route: Route) -> None:
    left = len(run.log.all)
    if route.branch_at is not None:
        for child in {request.session for request in await run.harness.pending(run.log)} - {run.session}:
            await run.harness.cancel(child)
        run.branch(route.branch_at)
        left = len(run.log.all) - 1  # Branching first answers the calls that were open.
    run.append(Rewound(route.start.key, left, route.undoable))
    await run.commit(sync=True)
