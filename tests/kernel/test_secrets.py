"""Masking hides secrets, and never changes what a tool does."""

import pytest
from toys import results

from harness_core import MASK, Call, Pause, Redactor, Run, tool
from harness_core.testing import call

SECRET = "tok_9fK2mQ8xZr4LpW7v"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)


@pytest.fixture
def written():
    return []


@pytest.fixture
def write(written):
    def write(text: str | int) -> str:
        written.append(text)
        return "ok"

    return write


def show() -> str:
    return f"token = {SECRET}"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("PARTITION_KEY", "customer_id", False),
        ("SORT_KEY", "createdAtTimestamp", False),
        ("CACHE_KEY", "user-profile-v2", False),
        ("S3_KEY", "reports/2026/quarterly_summary.csv", False),
        ("SSH_KEY", "/home/a/.ssh/id_ed25519", False),
        ("EOS_TOKEN", "<|endoftext|>", False),
        ("DB_PASSWORD", "development", False),
        ("DATABASE_URL", "postgresql://app:app_user@db/app", False),
        ("STRIPE_KEY", "sk_live_51HxYz8aBcD3fGh", True),
        ("SIGNING_KEY", "0123456789abcdef0123456789abcdef", True),
        ("LICENSE_KEY", "3f2b8c1e-9d4a-4e6b-8a7c-5d1e2f3a4b5c", True),
        ("AWS_SECRET_ACCESS_KEY", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY", True),
        ("DB_PASSWORD", "hunter2024", True),
        ("DB_PASSWORD", "correct-horse-battery-staple", True),
        ("MY_API_KEY", "sk-local-test", True),
    ],
)
def test_a_variable_is_a_secret_only_if_its_value_looks_like_one(monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    assert Redactor().text(value) == (MASK if is_secret else value)


@pytest.mark.parametrize("value", [SECRET, 'pa"ss\\w0rd-9fK2', 402918375566])
async def test_a_tool_gets_exactly_what_the_model_sent(make_harness, monkeypatch, write, written, value):
    monkeypatch.setenv("OTHER_TOKEN", str(value))
    async with make_harness(call("write", text=value), "Done.", tools=[write]) as harness:
        await harness.run("Go", session="s")
        stored = b"".join(record.data for record in await harness.store.read("s"))
    assert written == [value]
    assert str(value)[-4:].encode() + b"\\" not in stored
    assert str(value).encode() not in stored


async def test_a_plugins_call_gets_exactly_what_the_plugin_sent(make_harness, write, written):
    async def outer(run: Run) -> str:
        return (await run.call_tool("write", {"text": SECRET})).text

    async with make_harness(call("outer"), "Done.", tools=[write, outer]) as harness:
        await harness.run("Go")
    assert written == [SECRET]


@pytest.mark.parametrize("on_the_spot", [True, False])
async def test_an_approved_call_runs_as_sent_or_not_at_all(make_harness, write, written, on_the_spot):
    replies, tools = (call("write", text=SECRET), "Done."), [tool(write, approval=True)]
    async with make_harness(*replies, tools=tools, approver=lambda request: on_the_spot or None) as harness:
        result = await harness.run("Go", session="s")
        if not on_the_spot:
            assert result.pending[0].arguments == {"text": MASK}
            await harness.resume("s", approve=[result.pending[0].id])
            assert "held a secret" in (await results(harness, "s"))[0][1]
    assert written == [SECRET] * on_the_spot


async def test_a_tool_is_not_given_a_masked_answer(make_harness, written):
    def log_in(call: Call) -> Pause | None:
        return written.append(call.answer) if call.answer else Pause("Token?")

    async with make_harness(call("log_in"), "Done.", tools=[log_in], approver=lambda request: SECRET) as harness:
        await harness.run("Go", session="s")
        assert "held a secret" in (await results(harness, "s"))[0][1]
    assert written == []


async def test_a_mask_that_stands_for_a_secret_is_not_written_even_in_a_later_run(make_harness, write, written):
    copy = call("write", text=f"token = {MASK}")
    async with make_harness(copy, call("show"), "Seen.", tools=[write, show]) as harness:
        await harness.run("Go", session="s")
    assert written == [f"token = {MASK}"]  # Nothing had been masked yet, so it was only a word.
    async with make_harness(copy, "Done.", tools=[write, show]) as harness:
        await harness.run("Copy it", session="s")
        status, text = (await results(harness, "s"))[-1]
    assert (status, len(written)) == ("error", 1)
    assert "stands for a secret" in text


async def test_a_secret_that_a_command_printed_is_not_overwritten_by_its_mask(make_harness, workspace):
    (workspace / "app.py").write_text(source := f"TOKEN = '{SECRET}'\n")
    replies = call("run_shell", command="cat app.py"), call("run_shell", command=f"echo '{MASK}' > app.py"), "Done."
    async with make_harness(*replies, only=["shell"], approver=lambda request: True) as harness:
        await harness.run("Go")
    assert (workspace / "app.py").read_text() == source
