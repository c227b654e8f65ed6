"""The reminder before an answer, and the alert after it."""

import os

import pytest
from files_calls import yes

from harness_core.testing import call

WRITE = call("write_file", path="app.py", content="print(1)\n")


def shell(command):
    return call("run_shell", command=command)


@pytest.fixture
def finish(make_harness):
    async def run(*calls, settings=None, **arguments):
        settings = {"unattended": True} if settings is None else settings
        only = ["loop", "files", "shell", "todo"]
        async with make_harness(
            *calls, "Done.", "Again.", only=only, approver=yes, settings=settings, **arguments
        ) as h:
            events = [event async for event in h.stream("Fix the app.")]
        assert events[-1].result.stop == "done"
        return [event.feedback for event in events if event.kind == "again"], events[-1].result.alerts

    return run


@pytest.mark.parametrize("after", [[], [shell("cat app.py | head -1; echo 'a; b'")]])
async def test_code_that_was_not_run_gets_one_reminder_and_is_reported(finish, after):
    (reminder,), (alert,) = await finish(shell("sh -c true"), WRITE, *after)
    assert "app.py" in reminder and "Fix the app." in reminder and "app.py" in alert


@pytest.mark.parametrize(
    "calls", [[], [call("write_file", path="a.md", content="")], [WRITE, shell("cd . && sh -c true")]]
)
async def test_a_question_prose_and_tested_code_cost_no_request(finish, calls):
    assert await finish(*calls) == ([], [])


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("sed -i.bak s/1/2/ app.py", True),
        ("cat > 'app.py' <<EOF\nprint(2)\nEOF", True),
        ("echo 'print(2)' | tee ./app.py", True),
        ("sed -n 1p app.py", False),
        ("sed -i.bak s/1/2/ app.py && sh -c true", False),
    ],
)
async def test_an_edit_by_a_command_counts_like_that_of_a_file_tool(finish, workspace, command, edits):
    (workspace / "app.py").write_text("print(1)\n")
    os.utime(workspace / "app.py", (1, 1))
    reminders, alerts = await finish(shell(command))
    assert ["app.py" in text for text in reminders + alerts] == [True, True] * edits


async def test_a_failing_command_is_no_proof(finish):
    reminders, (alert,) = await finish(WRITE, shell("sh -c false"))
    assert not reminders and "app.py" in alert


async def test_open_todos_get_the_reminder(finish):
    todos = [{"content": "Add tests", "status": "pending"}, {"content": "Read", "status": "completed"}]
    (reminder,), _ = await finish(call("TodoWrite", todos=todos))
    assert "Add tests" in reminder and "Read" not in reminder


@pytest.mark.parametrize("settings", [{}, {"unattended": True, "loop": {"finish_check": False}}])
async def test_it_is_off_where_commands_ask(finish, settings):
    assert await finish(WRITE, settings=settings) == ([], [])


async def test_it_does_not_push_a_run_over_its_step_limit(finish):
    reminders, alerts = await finish(WRITE, max_steps=3)
    assert not reminders and alerts
