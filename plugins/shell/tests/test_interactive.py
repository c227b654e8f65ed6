"""What makes the shell like a person's: lasting variables, jobs that take input, and output as a screen shows it."""

import os
import shutil
import subprocess
import sys

import pytest
from files_calls import outcome, perform, plant, shell, use, yes

from harness_core.testing import ScriptedServer, call


@pytest.fixture
def make(make_harness):
    return lambda: make_harness(only=["shell", "files"], approver=yes)


def told(harness):
    return "\n".join(message.text for message in harness.agent.model.requests[-1].messages)


async def test_exports_and_an_activated_environment_last_also_in_a_new_process(make, workspace):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / "env"], check=True)
    async with make() as harness:
        await shell(harness, "source env/bin/activate; export A='x \"$(y)\n'; B=local; unset PAGER")
    async with make() as harness:
        shown = await shell(harness, 'command -v python; echo "$A|$B|${PAGER-unset}"')
        assert shown.text == f'{workspace}/env/bin/python\nx "$(y)\n||unset\n'
        assert (await shell(harness, 'echo "$A"', session="other")).text.strip() == "(no output)"
        await shell(harness, "deactivate; unset A")
        assert str(workspace) not in (await shell(harness, "command -v python; env | grep -e ^A= -e KEPT")).text


async def test_an_exported_secret_lasts_but_is_never_stored(make, workspace, harness_home):
    plant(workspace, {"setup.sh": "export DEPLOY_TOKEN=tok-4f9a7c21e8 PLAIN=kept-value"})
    async with make() as harness:
        await shell(harness, ". ./setup.sh")
        assert (await shell(harness, "echo ${#DEPLOY_TOKEN}")).text == "14\n"
        assert "kept-value" not in repr((await harness.live_log("s")).all)
    assert not any(b"tok-4f9a7c21e8" in path.read_bytes() for path in harness_home.rglob("*") if path.is_file())
    async with make() as harness:
        assert (await shell(harness, "echo $PLAIN ${#DEPLOY_TOKEN}")).text == "kept-value 0\n"
        assert "you exported DEPLOY_TOKEN" in told(harness)


async def test_the_shell_and_the_file_tools_share_the_scratch_folder(make):
    async with make() as harness:
        await shell(harness, 'echo shared > "$SCRATCH/a"')
        assert "shared" in (await use(harness, "read_file", path="$SCRATCH/a")).text


async def test_a_debugger_and_a_password_prompt_work_in_a_terminal(make, workspace):
    plant(workspace, {"a.py": "import getpass\nn = len(getpass.getpass('Word:'))\nbreakpoint()\nprint('end')\n"})
    async with make() as harness:
        text = (await shell(harness, f"{sys.executable} a.py", background=True, tty=True)).text
        assert "Word:" in text + (await shell(harness, "wait", job=1, timeout=0 if "Word" in text else 3)).text
        answer = (await shell(harness, "send", job=1, input="sesame", timeout=20)).text
        assert "(Pdb)" in answer and "sesame" not in answer
        assert (await shell(harness, "send", job=1, input="p n * 7\n", timeout=20)).text.startswith("p n * 7\n42\n")
        assert (await shell(harness, "send", job=1, input="c", timeout=20)).text == "c\nend\n[Job 1 has ended.]"


async def test_control_keys_interrupt_a_job_and_end_its_input(make):
    async with make() as harness:
        await shell(harness, "sort", background=True)
        await shell(harness, "send", job=1, input="b", timeout=0)
        assert (await shell(harness, "send", job=1, input="a\n\x04")).text == "a\nb\n[Job 1 has ended.]"
        await shell(harness, "printf '> '; sleep 30", tty=True)
        assert (await shell(harness, "send", job=2, input="\x03")).details["exit_code"] == 130


async def test_input_asks_and_a_job_that_has_ended_says_so(make, workspace):
    async with make() as harness:
        await shell(harness, "until [ -e go ]; do sleep .05; done; echo bye", background=True)
        harness.approver = None
        request = await shell(harness, "send", job=1, input="")
        assert (request.kind, request.action.command) == ("ask", "\n") and request.action.input_to.startswith("until")
        harness.approver = yes
        await shell(harness, "touch go; sleep 1")
        assert "Job 1 has ended" in told(harness)
        assert (await shell(harness, "send", job=1, input="a")).text.startswith("bye\n[The input was not sent.]")
        assert outcome(await shell(harness, "cat", input="a")) == "error"


async def test_a_resumed_model_is_told_once_which_jobs_are_gone(make):
    async with make() as harness:
        await shell(harness, "sleep 31", background=True)
        await shell(harness, "sleep 32", background=True)
        await shell(harness, "stop", job=1)
        harness.approver = None
        request = await shell(harness, "true")
    async with make() as harness:
        harness.agent.model.replies.append("Done.")
        await harness.resume("s", approve=[request.id])
        assert "Job 2 is gone" in told(harness)
        await shell(harness, "true")
        assert told(harness).count("is gone") == 1


async def test_of_a_redrawn_line_the_last_drawing_is_kept(make):
    bar = r"for n in $(seq 3000); do printf '\r\033[K%d of 3000 done' $n; [ $n != 9 ] || printf '\nfailed\n'; done"
    async with make() as harness:
        assert (await shell(harness, bar)).text.startswith("9 of 3000 done\nfailed\n3000 of 3000 done\n[Of each")
        assert (await shell(harness, r"printf 'a\r\nb\r\n'")).text == "a\r\nb\r\n"


@pytest.mark.parametrize(
    ("name", "arguments", "logged"),
    [
        ("Bash", {"command": "pwd", "description": "Look", "timeout": 60000}, {"command": "pwd", "timeout": 60}),
        ("bash", {"cmd": "pwd", "run_in_background": False}, {"command": "pwd", "background": False}),
        ("shell", {"command": ["bash", "-lc", "pwd"], "timeout_ms": 9000}, {"command": "pwd", "timeout": 9}),
        ("exec_command", {"command": ["echo", "a b"], "workdir": "/"}, {"command": "(cd / && echo 'a b')"}),
    ],
)
async def test_other_harnesses_spellings(make, name, arguments, logged):
    asked = []
    async with make() as harness:
        harness.approver = lambda request: asked.append(request) or True
        (result,) = await perform(harness, call(name, **arguments))
    assert (result.status, asked[0].tool, asked[0].arguments) == ("ok", "run_shell", logged)


@pytest.mark.skipif(not os.path.exists("/usr/share/i18n/locales/ru_RU"), reason="It needs the locales' sources.")
def test_a_legacy_locale(workspace, tmp_path):
    subprocess.run([shutil.which("localedef"), "-i", "ru_RU", "-f", "KOI8-R", tmp_path / "ru_RU.KOI8-R"], check=True)
    environment = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "ru_RU.KOI8-R"}
    calls = [call("run_shell", command=f"echo {text}") for text in ("привет", "→")]
    with ScriptedServer(*calls, then="Done.") as server:
        command = [sys.executable, "-m", "harness_core", "run", "Go.", "--model", "m", "--base-url", server.url]
        subprocess.run(command, cwd=workspace, env=environment, stdin=subprocess.DEVNULL, check=True)
    said, refused = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert said == "привет\n" and "locale" in refused
