import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import docker
import pytest
from docker_ssh import ssh_relay
from files_calls import outcome, plant, shell, use, yes
from real_parts import free_port, serving, wait_until
from sandbox_checks import (
    check_a_job_takes_input,
    check_an_added_folder_is_guarded_like_the_workspace,
    check_builds_and_is_confined,
    check_cannot_change,
    check_cannot_read,
    check_new_protected_paths_are_set_aside,
    check_secrets_stay_hidden_whatever_a_command_rearranges,
    reaches_loopback,
)
from sandbox_git import (
    DESTRUCTION,
    WAYS_THAT_WALLS_STOP,
    check_everyday_git_works,
    check_history_is_kept,
    check_no_program_runs_later,
    hand_over,
    make_repository,
)
from sandbox_index import index, resolve_to_loopback
from shell_processes import HEARTBEAT, falls_silent, is_beating, job_in_another_process

from harness_core import UsageError
from harness_plugin_docker import relay

IMAGE = "localhost/harness-test:1"
PLUGINS = ["docker", "files", "sandbox", "shell"]
CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
events_logger = "file"
"""


def add_programs(image):
    """This system's git, script and Python, with the libraries and the few modules that they need."""
    programs = ["/usr/bin/git", "/usr/bin/script", "/usr/bin/python3"]
    listing = "import socket, sys, threading; print(*[getattr(m, '__file__', '') for m in sys.modules.values()])"
    files = subprocess.check_output([programs[-1], "-I", "-S", "-c", listing], text=True).split()
    files += re.findall(r"\s(/\S+)", subprocess.check_output(["ldd", *programs], text=True))
    for path in {*programs, *(file.removesuffix(":") for file in files)}:
        plant(image, {path[1:]: Path(path).read_bytes()})
        (image / path[1:]).chmod(0o755)


@pytest.fixture(scope="session")
def daemon():
    """The URL of a podman service with a store of its own, which holds a busybox image."""
    if not (shutil.which("podman") and (busybox := shutil.which("busybox"))):
        pytest.skip("podman or busybox is missing: run .ci/setup/docker.sh")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        plant(folder, {"containers.conf": CONTAINERS_CONF, "image/bin/busybox": Path(busybox).read_bytes()})
        (folder / "image/bin/busybox").chmod(0o755)
        for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
            (folder / "image/bin" / applet).symlink_to("busybox")
        add_programs(folder / "image")
        podman = ["podman", "--root", f"{name}/root", "--runroot", f"{name}/run", "--storage-driver", "vfs"]
        environment = os.environ | {"CONTAINERS_CONF": f"{name}/containers.conf"}
        archive = shutil.make_archive(f"{name}/image", "tar", f"{name}/image")
        subprocess.run([*podman, "import", "-q", archive, IMAGE], env=environment, check=True)
        url = f"unix://{name}/api.sock"
        with serving(
            [*podman, "system", "service", "--time", 0, url], (folder / "api.sock").exists, env=environment, cwd=folder
        ):
            yield url


@pytest.fixture
def settings(daemon, workspace, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", daemon)
    if not os.getuid():
        os.chown(workspace, 4321, 4321)
    yield {"shell": {"backend": "docker"}, "sandbox": {"auto": True}, "docker": {"image": IMAGE}}
    with docker.APIClient(daemon) as api:
        wait_until(lambda: not api.containers(all=True), 20)


async def test_a_command_builds_and_is_confined(make_harness, settings, workspace, harness_home):
    keys = [Path.home() / ".ssh/id_rsa", harness_home / "x", workspace / ".env", workspace / ".aws/config"]
    plant("/", dict.fromkeys([*keys, workspace / ".git/config"], "planted"))
    (workspace / ".git/config").chmod(0o666)
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        await check_builds_and_is_confined(harness, workspace)
        await check_cannot_read(harness, *keys)
        await check_cannot_change(harness, workspace / ".git/config")
        assert not await reaches_loopback(harness, "echo hi | nc -w 1 127.0.0.1 {port}")
        assert (await use(harness, "read_file", path="out/run")).text == "1\techo built"
        assert "Shell: sh on Linux" in (system := harness.agent.model.requests[0].system) and IMAGE in system


@pytest.mark.parametrize(
    "check", [check_new_protected_paths_are_set_aside, check_secrets_stay_hidden_whatever_a_command_rearranges]
)
async def test_guarded_paths_hold_with_no_other_plugin(make_harness, settings, workspace, check):
    del settings["sandbox"]
    async with make_harness(only=["docker", "shell"], settings=settings, approver=yes) as harness:
        await check(harness, workspace)


async def test_it_is_not_root_and_has_limits(make_harness, settings, daemon, workspace):
    settings["docker"] |= {"cpus": 0.5, "memory_mb": 64, "processes": 40}
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        assert (await shell(harness, "id -u")).text == f"{workspace.stat().st_uid}\n"
        assert outcome(await shell(harness, "head -c 100000000 /dev/zero > /tmp/large")) == "error"
        assert "can't fork" in (await shell(harness, "(for i in $(seq 60); do sleep 1 & done)")).text
        await shell(harness, HEARTBEAT, background=True)
        with docker.APIClient(daemon) as api:
            limits = api.inspect_container(api.containers()[0])["HostConfig"]
        assert (limits["CpuQuota"], limits["Memory"], limits["PidsLimit"]) == (50_000, 64 << 20, 40)
    assert not await is_beating(workspace)


async def test_under_rootless_docker_the_user_is_the_one_that_owns_the_workspace(
    make_harness, settings, workspace, monkeypatch
):
    os.chown(workspace, os.getuid(), os.getgid())
    monkeypatch.setattr(docker.APIClient, "info", lambda _: {"SecurityOptions": ["name=rootless"]})
    monkeypatch.setattr(docker.APIClient, "version", lambda *_, **__: {"ApiVersion": "1.41", "Components": []})
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        result = await shell(harness, "touch made && id -u && grep CapEff /proc/self/status")
    assert result.text.split() == ["0", "CapEff:", "0" * 16]


async def test_git_works_and_can_neither_plant_a_program_nor_lose_history(make_harness, settings, workspace):
    plant(Path.home(), {".gitconfig": "[safe]\ndirectory = *"})
    owner = workspace.stat().st_uid
    make_repository(workspace)
    hand_over(workspace, owner)
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        await check_everyday_git_works(harness, workspace)
        assert {path.lstat().st_uid for path in (workspace / ".git").rglob("*") if path.name != "index"} == {owner}
        hand_over(workspace, owner)
        await check_history_is_kept(harness, workspace, DESTRUCTION)
        hand_over(workspace, owner)
        await check_no_program_runs_later(harness, workspace, *WAYS_THAT_WALLS_STOP)


async def test_a_session_has_one_localhost_and_reaches_only_allowed_hosts(make_harness, settings, monkeypatch):
    resolve_to_loopback(monkeypatch)
    with index() as server:
        settings["sandbox"]["allow_hosts"] = [f"docs.test:{server.port}", f"localhost:{server.port}"]
        async with make_harness(only=PLUGINS, settings=settings) as harness:
            await shell(harness, "echo served > page; httpd -f -p 127.0.0.1:8000", background=True)
            script = f"wget -Y off -qO- 127.0.0.1:8000/page 127.0.0.1:{server.port}; wget -qO- docs.test:{server.port}"
            assert (await shell(harness, script)).text == "served\nanswered\nanswered\n"
            assert "refused to connect to other.test." in (await shell(harness, "wget -qO- other.test")).text


def test_the_relay_for_images_that_have_only_node():
    port, path = free_port(), tempfile.mktemp()
    with socket.create_server(path, family=socket.AF_UNIX) as proxy:
        command = [*relay.COMMANDS["node"], f"127.0.0.1:{port}:{path}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as node:
            try:
                assert node.stdout.readline() == b"ready\n"
                with socket.create_connection(("127.0.0.1", port)) as near, proxy.accept()[0] as far:
                    near.sendall(b"question")
                    near.shutdown(socket.SHUT_WR)
                    far.sendall(far.makefile("rb").read().upper())
                    assert near.recv(100) == b"QUESTION"
            finally:
                node.terminate()
                os.unlink(path)


@pytest.mark.parametrize("tty", [False, True])
async def test_a_job_takes_input(make_harness, settings, tty):
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        await check_a_job_takes_input(harness, tty=tty)


async def test_an_added_folder_is_guarded_like_the_workspace(make_harness, settings, workspace):
    (added := workspace.parent / "added").mkdir()
    hand_over(added, workspace.stat().st_uid)
    async with make_harness(only=PLUGINS, settings=settings | {"files": {"extra_folders": [added]}}) as harness:
        await check_an_added_folder_is_guarded_like_the_workspace(harness, workspace, added)


async def test_a_time_out_and_a_killed_harness_leave_no_container(make_harness, settings, workspace):
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        result = await shell(harness, f"echo begun; {HEARTBEAT}", timeout=1)
        assert result.text.startswith("begun") and result.details["timed_out"] and not await is_beating(workspace)
        assert (await shell(harness, "exec sh -c 'echo a >&2; exit 5'")).text == "a\n[Exit code 5]"
    with job_in_another_process(workspace, json.dumps({"only": PLUGINS, "settings": settings})):
        assert await is_beating(workspace)
    assert await falls_silent(workspace)


async def test_a_daemon_is_reached_over_ssh(make_harness, settings, daemon, workspace, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with ssh_relay(daemon.removeprefix("unix://")) as url:
        monkeypatch.setenv("DOCKER_HOST", url)
        async with make_harness(only=PLUGINS, settings=settings) as harness:
            assert (await shell(harness, "echo hi | tee made; exit 2")).text == "hi\n[Exit code 2]"
    assert (workspace / "made").exists()


async def test_a_daemon_with_another_folder_at_that_path_is_an_error(make_harness, settings, tmp_path, monkeypatch):
    (tmp_path / "namesake").mkdir()

    def elsewhere(target, source, kind, read_only):
        return docker.types.Mount(target, str(tmp_path / "namesake"), kind)

    monkeypatch.setattr("harness_plugin_docker.daemon.Mount", elsewhere)
    with pytest.raises(UsageError, match="at that same path"):
        await make_harness(only=PLUGINS, settings=settings).__aenter__()


async def test_an_unreachable_daemon_and_root_are_errors(make_harness, settings, tmp_path):
    settings["docker"]["host"] = f"unix://{tmp_path}/none.sock"
    with pytest.raises(UsageError, match=r"none\.sock cannot be reached"):
        await make_harness(only=PLUGINS, settings=settings).__aenter__()
    with pytest.raises(UsageError, match=r"docker\.user"):
        make_harness(only=PLUGINS, settings={"docker": {"user": "0:0"}})


def test_unchosen_it_changes_nothing(workspace):
    program = """
import sys
from harness_core import Harness
from harness_core.testing import ScriptedModel
models = [ScriptedModel("Done."), ScriptedModel("Done.")]
for model, only in zip(models, (["shell"], ["shell", "docker"])):
    Harness(model, only=only).run_sync("Go.")
first, second = (model.requests[0] for model in models)
assert (first.system, first.tools) == (second.system, second.tools) and "docker" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=workspace).returncode == 0
