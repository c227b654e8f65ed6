"""Grants for similar commands, edits that are judged as a file tool's, and deletions that can be undone."""

import os
import subprocess
import sys
import time

import pytest
from files_calls import commit_all, git, outcome, plant, shell

from harness_core import Decision, hookimpl
from harness_plugin_shell.host import Host

PLUGINS = ["approvals", "files", "shell", "rewind"]


class Pretend(Host):
    """Says that it is a sandbox. The commands of these tests stay in their workspace anyway."""

    name, sandboxed = "pretend", True

    @hookimpl(optionalhook=True)
    def harness_shell_backends(self):
        return [self]


@pytest.fixture
def make(make_harness, workspace):
    files = ["a.txt", "src/app.py", "data/real.db", "node_modules/x/index.js", "src/__pycache__/app.pyc", "../out/a"]
    plant(workspace, dict.fromkeys(files, "old\n") | {".gitignore": "data\ndist\nnode_modules\n__pycache__\n.env\n"})
    plant(workspace, {".env": "KEY=1", "ci/workflows/a.yml": ""})
    (workspace / "link").symlink_to("../out/a")
    commit_all(workspace)

    def build(*, sandboxed=False, only=PLUGINS, **rules):
        settings = {"approvals": rules, "shell": {"backend": "pretend" if sandboxed else "host"}}
        return make_harness(only=only, plugins=[Pretend()], settings=settings)

    return build


async def outcomes(harness, *commands):
    return {command: outcome(await shell(harness, command)) for command in commands}


async def approve(harness, command, decision=Decision(True), **arguments):  # noqa: B008
    request = await shell(harness, command, **arguments)
    await harness.resume("s", approve={request.id: decision})
    return request


async def grant_similar(harness, command, **arguments):
    return (await approve(harness, command, Decision(True, scope="session", similar=True), **arguments)).similar_offer


async def test_edits_run_unasked_and_can_be_rewound(make, workspace, cli):
    edits = [
        "mkdir -p new/deep && cd new && touch deep/a; cd ..",
        "cat <<'EOF' > new/a.py\n$(touch never)\nEOF\ncat new/a.py",
        "sed -i 's/old/new/; 1a\\\nmore' a.txt",
        "cp -r src copy",
        "mv src/app.py src/main.py",
        'echo x | tee -a a.txt > "$SCRATCH/note"',
        "python3 --version",
    ]
    async with make() as harness:
        await shell(harness, "cp a.txt b.txt", session="t")
        for command in edits:
            assert outcome(await shell(harness, command.replace("; cd ..", f"; cd {workspace}"))) == "ok", command
    assert (workspace / "a.txt").read_text() == "new\nmore\nx\n" and not (workspace / "never").exists()
    assert cli("rewind", "s", "1").returncode == 0
    assert git(workspace, "status", "--short") == "?? b.txt\n"


async def test_other_edits_still_ask(make, workspace, monkeypatch):
    os.link(workspace.parent / "out/a", workspace / "hard")
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    commands = [
        *("echo > data/real.db", "echo > node_modules/x/index.js", "mv data elsewhere", "rm a.txt", "echo > hard"),
        *("echo > ../out/b", "echo > link", "cp ../out/a b", "mv link b; echo > b", "cp a.txt .env.local"),
        *("cp -r ci .github", "mkdir .github; cp -r ci/workflows .github", "cp a.txt bin/ls; ls"),
        *("mkdir -p b/workflows; touch b/workflows/a; mv b .github", "touch ./-i; sed s/a/b/ *.txt"),
        *("sed -i 'w b' a.txt", "sed -i '1e date' a.txt", "cat <<E > b\n$(date -s 0)\nE", "SCRATCH=..; ls >$SCRATCH/b"),
        *("echo '!.env' > .ignore; rg KEY", "touch src/HEAD; cd src && git status", "find . | xargs cat <<E\nb\nE"),
    ]
    async with make() as harness:
        results = await outcomes(harness, *commands)
    assert {command: kind for command, kind in results.items() if kind not in ("ask", "confirm")} == {}


@pytest.mark.parametrize(
    "options",
    [
        {"only": ["approvals", "files", "shell"]},
        {"ask": ["effect:write"]},
        {"ask": ["tool:edit_file"]},
        {"ask": ["path:copy/app.py"]},
        {"read_only_commands": False},
    ],
)
async def test_an_edit_asks_without_rewind_or_where_a_file_tool_would(make, options):
    async with make(**options) as harness:
        assert outcome(await shell(harness, "cp -r src copy")) == "ask"


async def test_a_rule_covers_a_message_in_a_here_document(make):
    async with make(allow=["command:git commit"]) as harness:
        message = 'git commit --dry-run -m "$(cat <<%s\nFix (all of) it\n\n%s\nEOF\n)"'
        assert outcome(await shell(harness, message % ("'EOF'", "$(touch b)"))) == "error"  # Nothing to commit.
        assert outcome(await shell(harness, message % ("EOF", "$(touch b)"))) == "ask"


@pytest.mark.parametrize(
    ("command", "offer"),
    [
        ("pytest -x tests 2>&1 | tail", "`pytest ...`"),
        ("cd src && timeout 9 npm run build", "`npm run ...`"),
        ("git add . && git commit -m x", "`git add ...`, `git commit ...`"),
        ("uv run python -u -m pip list", "`uv run python -m pip list ...`"),
        ("python3 src/app.py", "`python3 SCRIPT ...` for any script in the workspace"),
        ("A=1 src/../run.sh", "`A=1 ./run.sh ...`"),
        *((command, "") for command in ("curl example.invalid", "cat ../out/a", "git -c a=b commit", "rm -r src")),
        *((command, "") for command in ("bash -c 'eval x'", "pytest > ../out/b", "pytest $X", "git diff --ext-diff")),
    ],
)
async def test_what_a_question_offers(make, command, offer):
    async with make() as harness:
        assert (await shell(harness, command)).similar_offer == offer


async def test_a_similar_grant_covers_what_it_said_and_lifts_no_confirmation(make):
    async with make(ask=["command:git branch held"]) as harness:
        assert await grant_similar(harness, "git branch one") == "`git branch ...`"
        assert "rewind can restore" in await grant_similar(harness, "rm a.txt")
        await grant_similar(harness, "rm -r ci")
        expected = {"git branch two && ls": "ok", "git branch -D two": "confirm", "git branch held": "ask"}
        expected |= {"git tag a": "ask", "git branch $(git tag a)": "ask", "A=1 git branch b": "ask"}
        expected |= {"rm src/app.py": "ok", "rm data/real.db": "ask", "rm ../out/a": "ask", "rm -r ci": "confirm"}
        assert await outcomes(harness, *expected) == expected
        assert outcome(await shell(harness, "git branch three", session="other")) == "ask"


async def test_lasting_variables_are_no_way_round_the_classifier(make, workspace):
    plant(workspace.parent, {"out/ls": "", "out/git": ""})
    for name in ("ls", "git"):
        (workspace.parent / "out" / name).chmod(0o755)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / "env"], check=True)
    async with make(allow=["command:git tag", "command:python"]) as harness:
        await approve(harness, "source env/bin/activate; export COLOUR=red")
        assert set((await outcomes(harness, "ls", "git tag a", "python -c 1")).values()) == {"ok"}
        await approve(harness, f"export PATH={workspace.parent}/out:$PATH")
        assert list((await outcomes(harness, "ls", "git tag b", "pwd")).values()) == ["ask", "ask", "ok"]
        for name in ("LD_PRELOAD", "GIT_EXTERNAL_DIFF"):
            await approve(harness, f"export {name}=")
            assert name in (await shell(harness, "pwd")).reason
            await approve(harness, f"unset {name}")
        assert outcome(await shell(harness, "pwd")) == "ok"


async def test_what_a_sandboxed_command_exports_stays_in_the_sandbox(make):
    async with make(sandboxed=True) as harness:
        harness.approver = lambda request: True
        await shell(harness, "export A=inside")
        assert (await shell(harness, "echo ${A-unset}", outside=True)).text == "unset\n"


async def test_input_is_judged_but_never_proved_harmless(make):
    async with make(deny=["command:git push"]) as harness:
        await approve(harness, "cat -u", background=True)
        for text, expected in {"ls": "ask", "rm -r src": "confirm", "git push": "denied"}.items():
            assert outcome(await shell(harness, "send", job=1, input=text)) == expected
        assert await grant_similar(harness, "send", job=1, input="a", timeout=0) == "any input to `cat -u`"
        assert outcome(await shell(harness, "send", job=1, input="print(1", timeout=0)) == "ok"


async def test_in_a_sandbox_only_a_real_loss_is_confirmed(make, workspace):
    lossy = [
        *("rm -rf data", "rm data/real.db", "rm -rf .", "rm -rf .git", "rm -rf ../out", 'rm -rf "$X"', "rm -rf d*"),
        *("mv data b; rm -rf b", "cd src; rm -rf ../data", "find . -name '*.db' -delete", "ls | xargs rm -r"),
        *("git clean -fdx", "git reset --hard HEAD~1", "env -C data rm -r real.db", "sudo -n rm -r src"),
    ]
    harmless = [
        *("find . -name '*.pyc' -delete", "rm -rf node_modules missing", "rm -rf src && mkdir src", "git clean -fd"),
        *("git checkout -- .", "git reset --hard", "git restore a.txt", 'rm -rf "$SCRATCH/a"'),
    ]
    async with make(sandboxed=True, allow=["tool:run_shell"]) as harness:
        assert await outcomes(harness, *lossy) == dict.fromkeys(lossy, "confirm")
        assert "data/real.db is ignored by git" in (await shell(harness, "rm -r data")).reason
        assert await outcomes(harness, *harmless) == dict.fromkeys(harmless, "ok")
        await shell(harness, "mkdir dist && echo > dist/a")
        assert outcome(await shell(harness, "rm -r dist")) == "ok"
        await shell(harness, "mkdir dist && echo > dist/a")
        plant(workspace, {"dist/users": ""})
        os.utime(workspace / "dist/users", (time.time() + 0.1,) * 2)  # Files get their times from a coarse clock.
        assert outcome(await shell(harness, "rm -r dist")) == "confirm"
    async with make(sandboxed=True, only=PLUGINS[:3], allow=["tool:run_shell"]) as harness:
        assert outcome(await shell(harness, "rm -r src")) == "confirm"
