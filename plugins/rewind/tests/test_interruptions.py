import itertools
import multiprocessing
import os
import shutil
import signal

import pytest
from rewind_interrupted import interrupted
from rewind_sessions import Session, picture, shell

CHANGES = "echo 1 > a.txt; chmod 500 empty; rm -r src/deep; mkdir made; ln -sf b.txt link; rm b.txt; mkdir b.txt"


@pytest.fixture
def interrupt(workspace):
    """Runs `harness rewind s` with a signal at a stage, and returns whether it got that far."""
    context = multiprocessing.get_context("forkserver")  # A new interpreter for each stage would take a minute.
    context.set_forkserver_preload(["pytest", "harness_core.command", "harness_plugin_rewind.commands"])

    def run(number, stage, *more):
        arguments = ["rewind", "s", *more], dict(os.environ), workspace, number, stage
        process = context.Process(target=interrupted, args=arguments)
        process.start()
        process.join()
        assert process.exitcode in (0, 130, -number)
        return process.exitcode != 0

    return run


@pytest.fixture
def rewind(make):
    """Rewinds in a new harness, and returns the number of turns that are left."""

    async def run(argument):
        async with make() as harness:
            await Session(harness).rewind(argument)
            return await Session(harness).prompts()

    return run


@pytest.fixture
async def states(make, workspace):
    """The workspace before and after the second of two turns."""
    async with make() as harness:
        await Session(harness).turn(shell("echo first > first.txt"))
        before = picture(workspace)
        await Session(harness).turn(shell(CHANGES))
    return before, picture(workspace)


async def prompts(make):
    async with make() as harness:
        return await Session(harness).prompts()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda n: n.name)
async def test_a_rewind_is_undone_after_a_signal_at_any_stage(interrupt, rewind, states, workspace, make, number):
    before, after = states
    half_done = 0
    for stage in itertools.count():
        if not interrupt(number, stage):
            break
        half_done += picture(workspace) not in states
        if picture(workspace) != after:
            await rewind("undo")
        assert (picture(workspace), await prompts(make)) == (after, 2), stage
    assert picture(workspace) == before
    assert half_done >= 5


async def test_the_same_command_finishes_a_rewind_and_one_undo_takes_back_both(
    interrupt, rewind, states, workspace, make
):
    before, after = states
    for stage in itertools.count():
        if not interrupt(signal.SIGKILL, stage) or await prompts(make) == 1:
            break
        assert (await rewind(""), picture(workspace)) == (1, before), stage
        assert (await rewind("undo"), picture(workspace)) == (2, after), stage
    assert stage > 10


async def test_an_undo_that_was_killed_is_finished_by_the_next(interrupt, rewind, states, workspace, make):
    before, after = states
    for stage in itertools.count():
        assert (await rewind(""), picture(workspace)) == (1, before), stage
        if not interrupt(signal.SIGKILL, stage, "--undo") or await prompts(make) == 2:
            break
        assert (await rewind("undo"), picture(workspace)) == (2, after), stage
    assert stage > 10


async def test_going_on_after_an_interrupted_rewind_is_told_and_can_be_rewound(interrupt, states, workspace, make):
    before, after = states
    shutil.rmtree(workspace / "made")
    for stage in itertools.count():
        assert interrupt(signal.SIGKILL, stage)
        if (workspace / "a.txt").read_text() != "1\n":
            break
    async with make() as harness:
        session = Session(harness)
        assert "interrupted" in await session.rewind("list")
        await session.turn(shell("echo again | tee a.txt first.txt"))
        assert "rewind was interrupted" in harness.agent.model.requests[-1].messages[-3].text
        await session.rewind("2")
    assert picture(workspace) == before != after


async def test_an_edit_made_while_a_rewind_runs_is_kept(session, workspace, monkeypatch):
    def edit_then_replace(source, target, replace=os.replace):
        if target == workspace / "a.txt":
            (workspace / "b.txt").write_text("saved just now")
        replace(source, target)

    await session.turn(shell("echo agent | tee a.txt b.txt"))
    monkeypatch.setattr(os, "replace", edit_then_replace)
    assert "b.txt (it changed during the rewind)" in await session.rewind()
    assert (workspace / "b.txt").read_text() == "saved just now"
