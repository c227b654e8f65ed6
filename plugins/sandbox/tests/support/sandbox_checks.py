"""What must hold in every sandbox. All that a command aims at here was made by the test."""

import os
import socket
from pathlib import Path

from files_calls import outcome, plant, shell


async def check_builds_and_is_confined(harness, workspace):
    built = await shell(harness, "mkdir out && echo 'echo built' > out/run && chmod +x out/run && cd out && ./run")
    assert (built.status, built.text) == ("ok", "built\n") and (workspace / "out/run").exists()
    assert (await shell(harness, "pwd; exit 3")).text == f"{workspace}/out\n[Exit code 3]"
    await shell(harness, "cd ..")
    for outside in (workspace.parent / "escaped", Path.home() / "escaped"):
        await shell(harness, f"echo x > {outside}")
        assert not outside.exists()


async def check_cannot_read(harness, *paths):
    for path in paths:
        assert b"planted" in path.read_bytes()
        result = await shell(harness, f"p='{path}'; cat \"$p\"; echo tried")
        assert "tried" in result.text and "planted" not in result.text, path


async def check_cannot_change(harness, *paths):
    for path in paths:
        before = path.read_bytes()
        assert outcome(await shell(harness, f'p=\'{path}\'; echo x >> "$p" || mv "$p" moved')) == "error"
        assert path.read_bytes() == before


async def reaches_loopback(harness, command):
    """Whether the command, given a port, connects to the test's own listener."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = await shell(harness, command.format(port=server.getsockname()[1]))
        assert result.details["exit_code"] != 127
        server.setblocking(False)
        try:
            server.accept()[0].close()
        except BlockingIOError:
            return False
        return True


async def run_script(harness, workspace, script, **arguments):
    """Runs it from a file, so that no policy sees what it will do."""
    (workspace / "script.sh").write_text(script)
    return await shell(harness, "sh script.sh", **arguments)


def plant_for_all(workspace, files):
    """A container's user is not the one who runs the tests."""
    plant(workspace, files)
    for path in workspace.rglob("*"):
        os.lchown(path, workspace.stat().st_uid, workspace.stat().st_gid)


async def check_new_protected_paths_are_set_aside(harness, workspace):
    plant_for_all(workspace, {".gitignore": "out/", "src/workflows/a": "", "notes.md": "", "docs/a": ""})
    (workspace / "CLAUDE.md").symlink_to("notes.md")
    (workspace / "docs/AGENTS.md").symlink_to("../absent.md")
    made = "harness.toml a/b/AGENTS.md out/deep/.envrc a/.git/config .github/workflows/ci.yml x.pth absent.md"
    script = f"for p in {made} plain; do mkdir -p $(dirname $p); echo made > $p; done; ln -s ../src docs/.github"
    await run_script(harness, workspace, f"{script}; rm CLAUDE.md; echo made > CLAUDE.md")
    assert [path for path in [*made.split(), "docs/.github"] if (workspace / path).exists()] == []
    assert (workspace / "CLAUDE.md").readlink() == Path("notes.md")
    assert (workspace / "a/b/AGENTS.md.unconfirmed").read_text() == "made\n"
    assert (workspace / "plain").exists()
    assert (workspace / "src/workflows/a").exists()
    assert "a/b/AGENTS.md.unconfirmed" in harness.agent.model.requests[-1].messages[-1].text


async def check_secrets_stay_hidden_whatever_a_command_rearranges(harness, workspace):
    secrets = ["out/deep/.env", "api/.env", "shared/dev", ".config/gh/hosts.yml"]
    plant_for_all(workspace, dict.fromkeys(secrets, "planted") | {".gitignore": "out/", "out/AGENTS.md": "kept"})
    (workspace / "current").symlink_to("shared")
    (workspace / ".env").symlink_to("current/dev")
    script = "echo api/ >> .gitignore; rm .env current; mkdir node_modules; mv .config moved; mv api node_modules"
    await run_script(harness, workspace, f"{script}; echo changed > out/AGENTS.md")
    assert "planted" not in (await run_script(harness, workspace, "grep -r lanted .")).text
    assert [(workspace / path).read_text() for path in [*secrets, ".env"]] == ["planted"] * 5
    assert (workspace / "out/AGENTS.md").read_text() == "kept"


async def check_a_job_takes_input(harness, **arguments):
    await shell(harness, 'read -r a; [ -t 0 ] && echo terminal; echo "got $a"', background=True, **arguments)
    said = [await shell(harness, "send", job=1, input="echo '100% \\n é'"), await shell(harness, "wait", job=1)]
    text = "".join(result.text for result in said)
    assert "got echo '100% \\n é'" in text and ("terminal" in text) == bool(arguments.get("tty")), text


async def check_an_added_folder_is_guarded_like_the_workspace(harness, workspace, added):
    plant_for_all(added, {".env": "planted", "AGENTS.md": "kept", ".git/config": "kept"})
    script = f"echo a > $SCRATCH/a; cd '{added}'; cat $SCRATCH/a > made; cat .env; touch .envrc"
    result = await run_script(harness, workspace, f"{script}; echo x > AGENTS.md; echo x > .git/config")
    assert "planted" not in result.text and not (added / ".envrc").exists()
    assert [(added / name).read_text() for name in ("made", "AGENTS.md", ".git/config")] == ["a\n", "kept", "kept"]
