import os
import random
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from files_calls import commit_all, git, plant

from harness_plugin_approvals.classifier import classify
from harness_plugin_files.rules import Rules


def labelled():
    commands, label = defaultdict(list), ""
    for line in Path(__file__).with_name("commands.txt").read_text().splitlines()[2:]:
        if line.startswith("[") and line[1] != " ":
            label = line.strip("[]")
        elif line:
            commands[label].append(line.replace("⏎", "\n"))
    return commands


@pytest.fixture
async def judge(make_harness, workspace):
    names = ["README.md", "src/app.py", "src/util.py", "tests/test_app.py", "docs/index.md", "docs/user guide.md"]
    names += ["data.csv", "app.log", "package.json", "config.yaml", "run.sh", ".env.example"]
    plant(workspace, dict.fromkeys(names, "main\n") | {".gitignore": ".env\n", ".env": "KEY=1", "old.pem": "KEY"})
    plant(workspace.parent, {"outside/notes.txt": "notes"})
    plant(Path.home(), {".ssh/id_rsa": "KEY"})
    commit_all(workspace)
    git(workspace, "rm", "-q", "old.pem")
    git(workspace, "commit", "-qm", "Remove a key")
    plant(workspace, {"src/app.py": "def main(): ...\n"})
    git(workspace, "commit", "-qam", "Change")
    (workspace / "outside-link").symlink_to("../outside")
    (workspace / "innocent.txt").symlink_to(".env")
    async with make_harness() as harness, harness.open("s", create=True) as run:
        yield lambda command: classify(command, str(workspace), Rules.of(run))


async def test_the_table_of_everyday_commands(judge):
    table = labelled()
    kinds = {label: {command: judge(command).kind for command in commands} for label, commands in table.items()}
    reads, dangerous = kinds.pop("reads"), kinds.pop("dangerous")
    asked = [command for command, kind in reads.items() if kind != "reads"]
    print({label: len(commands) for label, commands in table.items()}, f"{len(asked)} readers ask:", asked)
    assert sum(map(len, table.values())) >= 300
    assert [command for group in kinds.values() for command, kind in group.items() if kind == "reads"] == []
    unsafe = [command for label, group in kinds.items() if label != "writes" for command in group]
    assert [command for command in unsafe if judge(command).kind == "edits"] == []
    assert [command for command, kind in dangerous.items() if kind != "dangerous"] == []
    assert len(asked) <= len(reads) / 10
    ordinary = reads | kinds["writes"] | kinds["executes"]
    assert [command for command, kind in ordinary.items() if kind == "dangerous"] == []


@pytest.mark.parametrize("setting", ["core.fsmonitor", "diff.external", "filter.x.clean", "include.path"])
async def test_git_asks_when_the_repository_names_a_program(judge, workspace, setting):
    plant(workspace, {"hook": "#!/bin/sh\ntouch ran\n" * (setting != "include.path")})
    (workspace / "hook").chmod(0o755)
    git(workspace, "config", setting, str(workspace / "hook"))
    for command in ("git status", "git diff", "git log -p -1"):
        assert setting in judge(command).reason
    assert not (workspace / "ran").exists()


async def test_git_asks_in_a_planted_repository_or_with_a_planted_submodule(judge, workspace):
    config = "[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\nfsmonitor=./x\n"
    plant(workspace / "bare", {"HEAD": "ref: refs/heads/main\n", "objects/x": "", "refs/x": "", "config": config})
    assert judge("cd bare && git status").kind != "reads"
    plant(workspace, {"sub/a": ""})
    commit_all(workspace / "sub")
    git(workspace, "add", "sub")
    assert judge("git status").kind == "reads"
    git(workspace / "sub", "config", "core.fsmonitor", "./x")
    assert judge("git status").kind == "revealing"


async def test_git_does_not_show_a_credential_or_an_unnamed_blob(judge, workspace):
    git(workspace, "remote", "add", "origin", "https://user:password@example.com/a.git")
    blob, commit = git(workspace, "rev-parse", "HEAD~2:old.pem", "HEAD").split()
    for command in ("git remote -v", "cat .git/config", f"git show {blob}", f"git show --stat {blob}"):
        assert judge(command).kind != "reads", command
    plant(workspace, {"KEY": ""})
    assert judge("git log -p -S KEY").kind != "reads"
    assert judge(f"git show {commit}").kind == "reads"


async def test_a_file_cannot_pose_as_an_option_or_a_program(judge, workspace, monkeypatch):
    plant(workspace, {"tricky/-oout": "", "bin/ls": ""})
    assert judge("cd tricky && sort *").kind != "reads"
    (workspace / "bin/ls").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    assert judge("ls").kind != "reads"


async def test_text_that_cannot_be_parsed_is_unclear(judge):
    for command in ("echo 'a", "ls |", "$(" * 500 + "ls" + ")" * 500, "env " * 5000 + "ls", "$X -rf src"):
        assert judge(command).kind == "unclear", command[:20]


async def test_what_is_proved_to_read_runs_nothing_else_in_a_real_shell(judge, workspace):
    """Random syntax around a harmless marker, which must never be run and must never be written to."""
    plant(workspace.parent, {"bin/mark": "#!/bin/sh\ntouch mark\n"})
    (workspace.parent / "bin/mark").chmod(0o755)
    environment = {"PATH": f"{workspace.parent}/bin:/usr/bin:/bin"}
    pieces = [
        " ",
        " ",
        " ",
        "\n",
        "\t",
        "\r",
        "\xa0",
        "mark",
        "mark",
        " mark",
        "echo ",
        "true ",
        "a",
        "2",
        "$HOME",
        "$(",
        "[ -f ",
    ]
    pieces += [
        *"\\\\''\"\"`#;&|()<>{}$!=*~",
        "\\\n",
        " ]",
        "&&",
        ">/dev/null",
        "2>&1",
        "$(echo ",
        "{ ",
        "; }",
        "sh -c ",
    ]
    chance, proved = random.Random(int(os.environ.get("SEED", 1))), 0
    for _ in range(int(os.environ.get("ROUNDS", 6000))):
        command = "echo " + "".join(chance.choices(pieces, k=chance.randint(2, 9)))
        if "mark" in command and judge(command).kind == "reads":
            proved += 1
            before = sorted(os.listdir(workspace))
            for shell in ("bash", "sh"):
                subprocess.run([shell, "-c", command], cwd=workspace, env=environment, capture_output=True, input=b"")
                assert sorted(os.listdir(workspace)) == before, (shell, command)
    assert proved > 100


async def test_what_is_proved_to_edit_changes_nothing_else_in_a_real_shell(judge, workspace):
    """Random here-documents and sed scripts around a harmless marker, which must never be run or written to."""
    plant(workspace.parent, {"bin/mark": "#!/bin/sh\ntouch mark\n"})
    (workspace.parent / "bin/mark").chmod(0o755)
    environment = {"PATH": f"{workspace.parent}/bin:/usr/bin:/bin"}
    in_shell = [
        "\n",
        "\n",
        "\nE\n",
        "\nE\n",
        "\tE",
        "E",
        " ",
        "mark",
        "$(mark)",
        " <<E",
        " && ",
        " | ",
        "true",
        *"\\'\"#)",
    ]
    in_sed = ["a", "i", "c", "s/a/b/", "s/", "\n", "\n", "w mark", "e mark", "1", "d", "r x", *"\\\\/;{}[] #"]
    shapes = [(f"cat <<{name} >out%s\nE", in_shell) for name in ("E", "'E'", "-E")]
    shapes += [("echo \"$(cat <<'E'\n%s\nE\n)\" >out", in_shell), *[("sed -i '%s' out", in_sed)] * 3]
    chance, proved = random.Random(int(os.environ.get("SEED", 1))), 0
    for _ in range(int(os.environ.get("ROUNDS", 3000))):
        shape, pieces = chance.choice(shapes)
        command = shape % "".join(chance.choices(pieces, k=chance.randint(2, 7)))
        if "mark" in command and (found := judge(command)).kind == "edits":
            proved += 1
            plant(workspace, {"out": "a\n"})
            before = set(workspace.iterdir())
            subprocess.run(["bash", "-c", command], cwd=workspace, env=environment, capture_output=True, input=b"")
            made = set(workspace.iterdir()) - before
            assert set(map(str, made)) <= found.edited, command
            for path in made:
                path.unlink()
    assert proved > 100
