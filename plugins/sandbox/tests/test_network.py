"""The session's localhost, and the way out. A name here leads to the test's own server, or is never looked up."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from files_calls import commit_all, git, outcome, plant, shell, use
from real_parts import free_port
from sandbox_index import index, resolve_to_loopback

from harness_core import Decision, UsageError
from harness_core.testing import ScriptedServer, call
from harness_plugin_sandbox.network.packages import find_packages

pytestmark = pytest.mark.skipif(
    not (shutil.which("bwrap") and shutil.which("curl")), reason="bubblewrap is missing: run .ci/setup/sandbox.sh"
)
PYTHON = os.path.realpath(sys.executable)


@pytest.fixture
def make(make_harness):
    def make(approvals=None, **sandbox):
        settings = {"sandbox": {"auto": True, "readable": [sys.base_prefix], **sandbox}, "approvals": approvals or {}}
        return make_harness(only=["approvals", "files", "sandbox", "shell"], settings=settings)

    return make


@pytest.fixture
def server():
    with index() as server:
        yield server


@pytest.fixture
def no_indexes(monkeypatch):
    for name in [
        name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_", "GO", "CARGO", "XDG_CO"))
    ]:
        monkeypatch.delenv(name)


async def test_a_session_has_one_localhost_of_its_own(make, server):
    async with make() as harness:
        await shell(harness, f"echo served > page; {PYTHON} -m http.server -b 127.0.0.1 8000", background=True)
        fetch = "curl -s --retry 9 --retry-connrefused localhost:8000/page"
        assert (await shell(harness, fetch)).text == "served\n"
        other = await shell(harness, "curl -sS localhost:8000/page", session="other")
        assert outcome(other) == "error" and "this session's own" in other.text
        await shell(harness, f"curl -s 127.0.0.1:{server.port}; curl -s --noproxy '' 127.0.0.1:{server.port}")
    assert server.requests == []


async def test_idle_sessions_give_their_descriptors_back(make, monkeypatch):
    monkeypatch.setattr("harness_plugin_sandbox.base.IDLE_SESSIONS", 1)

    def namespaces():
        return sum("net:" in os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir())

    async with make() as harness:
        counts, before = [], namespaces()
        for session in "abcda":
            assert outcome(await shell(harness, "true", session=session)) == "ok"
            counts.append(namespaces() - before)
    assert counts == [1, 2, 2, 2, 2]


async def test_only_allowed_hosts_are_reached_or_even_looked_up(make, server, monkeypatch):
    asked, port = resolve_to_loopback(monkeypatch), server.port
    async with make(allow_hosts=[f"docs.test:{port}", "*.wild.test", f"localhost:{port}"]) as harness:
        for how in ("", "--proxytunnel", "-x socks5h://${http_proxy#http://}", "-H 'Host: other.test'"):
            assert (await shell(harness, f"curl -s {how} docs.test:{port}/a?b")).text == "answered\n"
        assert {(path, headers["Host"]) for path, headers in server.requests} == {("/a?b", f"docs.test:{port}")}
        assert (await shell(harness, f"curl -s localhost:{port}")).text == "answered\n"
        server.requests.clear()
        refused = await shell(harness, f"curl -s https://other.test; curl -s docs.test; curl -s wild.test:{port}")
        assert f"The sandbox refused to connect to other.test, docs.test, wild.test:{port}." in refused.text
        private = await shell(harness, f"curl -s a.wild.test:{port}")
        assert f"a.wild.test:{port}, on a private network" in private.text
    assert asked == [*["docs.test"] * 4, "a.wild.test"] and server.requests == []


async def test_a_refused_host_can_be_granted_and_the_grant_is_logged(make, server, monkeypatch):
    resolve_to_loopback(monkeypatch, is_public=True)
    host = f"docs.test:{server.port}"
    async with make() as harness:
        assert "allow_host" in (await shell(harness, f"curl -sf {host}")).text
        first, last = (request.tools for request in harness.agent.model.requests)
        assert [tool.name for tool in last if tool not in first] == ["allow_host"]
        request = await use(harness, "allow_host", host=host)
        assert (request.kind, request.action.url) == ("ask", f"https://{host}/")
        await harness.resume("s", approve={request.id: Decision(True)})
    async with make(approvals={"deny": ["domain:docs.test"]}) as harness:
        assert (await shell(harness, f"curl -s {host}")).text == "answered\n"
        assert outcome(await shell(harness, f"curl -sf {host}", session="other")) == "error"
        assert outcome(await use(harness, "allow_host", session="other", host=host)) == "denied"


async def test_a_grant_opens_no_private_address(make, server, monkeypatch):
    resolve_to_loopback(monkeypatch)
    async with make(approvals={"allow": ["domain:docs.test"]}) as harness:
        await shell(harness, f"curl -s docs.test:{server.port}")
        assert outcome(await use(harness, "allow_host", host=f"docs.test:{server.port}")) == "ok"
        assert "on a private network" in (await shell(harness, f"curl -s docs.test:{server.port}")).text
        assert outcome(await use(harness, "allow_host", host="*")) == "error"
    assert server.requests == []


async def test_this_machines_own_proxy_is_used_and_its_password_stays_outside(make, server, monkeypatch):
    asked = resolve_to_loopback(monkeypatch)
    monkeypatch.setenv("http_proxy", f"http://me:planted@127.0.0.1:{server.port}")
    async with make(allow_hosts=["docs.test"]) as harness:
        assert (await shell(harness, "curl -s docs.test/a; env | grep -c lanted; :")).text == "answered\n0\n"
        await shell(harness, "curl -s other.test")
    (tunnel, headers), (path, _) = server.requests
    assert (tunnel, headers["Proxy-Authorization"], path, asked) == ("docs.test:80", "Basic bWU6cGxhbnRlZA==", "/a", [])


async def test_an_allowed_host_that_is_down_is_not_blamed_on_the_sandbox(make, monkeypatch):
    resolve_to_loopback(monkeypatch)
    async with make(allow_hosts=["docs.test"]) as harness:
        result = await shell(harness, f"curl -s https://docs.test:{(port := free_port())}")
    assert f"failed outside it: docs.test:{port} does not answer." in result.text


async def test_a_bad_host_in_the_settings_is_an_error(make):
    with pytest.raises(UsageError, match=r"sandbox\.allow_hosts has 'https://a\.test/'"):
        await make(allow_hosts=["https://a.test/"]).__aenter__()


def test_the_indexes_are_the_users_and_their_credentials_stay_outside(workspace, no_indexes, monkeypatch):
    files = {
        ".npmrc": "registry=https://npm.test/\n@a:registry=https://a.test:444/\n//npm.test/:_authToken=planted\n"
        "_auth=planted\ncafile=~/ca.pem\nproxy=http://proxy.test",
        ".config/pip/pip.conf": "[global]\nindex-url = https://me:planted@pip.test/simple\nextra-index-url =\n"
        "  http://more.test/simple\n# https://comment.test",
        ".config/uv/uv.toml": '[[index]]\nname = "a"\nurl = "https://uv.test/simple"',
        ".cargo/config.toml": '[registries.a]\nindex = "sparse+https://cargo.test/"\ntoken = "planted"\n'
        '[env]\nA = { value = "x", api_key = "planted" }',
        "ca.pem": "",
    }
    plant(Path.home(), files)
    plant(workspace, {".npmrc": "registry=https://stranger.test/"})
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(Path.home() / ".npmrc"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(workspace / ".npmrc"))
    monkeypatch.setenv("GOPROXY", "https://me:planted@go.test,direct")
    found = find_packages(str(workspace))
    ours = "npm.test:443 a.test:444 pip.test:443 more.test:80 uv.test:443 cargo.test:443 go.test:443"
    assert {host for host in found.hosts if ".test" in host} == set(ours.split())
    assert "index.crates.io:443" in found.hosts and "proxy.golang.org:443" not in found.hosts
    assert "planted" not in repr(found) and str(Path.home() / "ca.pem") in found.readable


async def test_a_refusal_explains_itself(make, workspace, no_indexes):
    plant(workspace, {".env": "", "AGENTS.md": ""})
    plant(Path.home(), {"notes": ""})
    commands = {
        "touch /usr/x": "write only the workspace",
        "p=AGENTS.md; echo x > $p": "no protected path",
        "p=.env; cat $p": "The sandbox hides .env",
        "p=~/notes; cat $p": "sandbox.readable",
        "curl -sS --noproxy '*' docs.test": "The sandbox has no DNS",
        "npm install --registry https://npm.test left-pad": "The sandbox refused to connect to npm.test",
    }
    async with make() as harness:
        for command, words in commands.items():
            result = await shell(harness, command)
            assert words in result.text and "timed_out" not in result.details, command
        assert "sandbox" not in (await shell(harness, "ls absent")).text


def test_an_unattended_task_installs_serves_tests_and_commits(cli, workspace, server, no_indexes):
    application = """from http.server import *
from greeting import greet
class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(greet(self.path[1:]).encode())
HTTPServer(("127.0.0.1", 8000), Page).serve_forever()
"""
    test = "import unittest, greeting\nclass T(unittest.TestCase):\n def test(self): assert greeting.greet('a')"
    plant(workspace, {"test_greeting.py": test, ".gitignore": "vendor\n__pycache__\n"})
    commit_all(workspace)
    pip = f"[global]\nindex-url = http://127.0.0.1:{server.port}/simple\ndisable-pip-version-check = true"
    plant(Path.home(), {".config/pip/pip.conf": pip, ".gitconfig": "[user]\nname = Me\nemail = me@example.invalid"})
    steps = [
        call("run_shell", command=f"{PYTHON} -m pip install -q --target vendor greeting"),
        call("write_file", path="app.py", content=application),
        call("run_shell", command=f"PYTHONPATH=vendor {PYTHON} app.py", background=True),
        call(
            "run_shell", command="mkdir out && curl -s --retry 9 --retry-connrefused localhost:8000/you | tee out/page"
        ),
        call("run_shell", command=f"PYTHONPATH=vendor {PYTHON} -m unittest"),
        call("run_shell", command="curl -sf https://other.test"),
        call("run_shell", command="stop", job=1),
        call("run_shell", command="rm -rf out __pycache__"),
        call("run_shell", command="git switch -c greet && git add -A && git commit -m 'Greet visitors'"),
    ]
    with ScriptedServer(*steps, "Done.") as model:
        flags = ["--unattended", "--allow-packages", "--set", f'sandbox.readable=["{sys.base_prefix}"]']
        done = cli("run", "Add a page.", *flags, "--model", "scripted", "--base-url", model.url)
    results = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert done.returncode == 0, done.stderr
    assert results[3] == "Hello, you!" and "OK" in results[4] and "--allow-host other.test" in results[5], results
    assert not (workspace / "out").exists(), results[7]
    assert git(workspace, "show", "--name-only", "--format=%an: %s") == "Me: Greet visitors\n\napp.py\n"
    assert git(workspace, "status", "-sb") == "## greet\n"


def test_the_flag_allows_a_host_with_or_without_the_web_plugin(cli, server):
    for more in ([], ["--disable", "web"]):
        with ScriptedServer(call("run_shell", command=f"curl -s 127.0.0.1:{server.port}"), "Done.") as model:
            flags = ["--auto", "--allow-host", f"127.0.0.1:{server.port}", *more]
            cli("run", "Go.", *flags, "--model", "scripted", "--base-url", model.url)
        assert model.requests[-1]["messages"][-1]["content"] == "answered\n"
