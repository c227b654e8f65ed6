import json
import tomllib

import pytest
from openai_mock import Mock
from terminal_tmux import HARNESS, READY, only_these_servers, terminal

from harness_core import Harness
from harness_core.testing import ScriptedModel
from harness_plugin_cli.choosing import harness_for, save_settings


@pytest.fixture
def config(harness_home, scripted_server):
    (path := harness_home / "config.toml").write_text("# Mine.\n" + only_these_servers(scripted_server().url))
    return path


def test_the_demo_finishes_by_itself_and_leaves_nothing(cli, workspace, harness_home, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    done = cli("demo", env={"TMPDIR": str(scratch), "HARNESS_MODEL": "nonesuch"})
    assert (done.returncode, done.stderr) == (0, "")
    story = ["is a script", "Approve the plan", "approved this for you", "Todos", "FAILED", "divmod", "│ OK", "passed"]
    assert sorted(story, key=done.stdout.index) == story
    assert ("\x1b" in done.stdout, [*workspace.iterdir(), *harness_home.iterdir(), *scratch.iterdir()]) == (False, [])


def test_a_vendors_key_implies_the_model(cli, config, scripted_server):
    server = scripted_server("Hello.")
    config.write_text(only_these_servers(server.url, deepseek=server.url))
    done = cli("run", "Hi", env={"DEEPSEEK_API_KEY": "sk-for-the-test"})
    assert (done.returncode, done.stdout, server.requests[0]["model"]) == (0, "Hello.\n", "deepseek-flash")
    assert "Using deepseek:deepseek-flash, because DEEPSEEK_API_KEY is set" in done.stderr


async def test_a_running_server_implies_the_model(config, workspace):
    async with Mock(pages={"/v1/models": {"data": [{"id": "qwen3:8b"}]}}) as mock:
        config.write_text(only_these_servers(mock.root, ollama=mock.url))
        harness = await harness_for(None, {"workspace": workspace}, may_ask=False)
    assert (harness.config.core.model, harness.config.workspace) == ("ollama:qwen3:8b", workspace)


async def test_a_session_keeps_its_setup_when_its_model_has_to_be_discovered(config):
    await Harness(ScriptedModel("Hello."), max_steps=7).run("Hi", session="s")
    async with Mock(pages={"/v1/models": {"data": [{"id": "qwen3:8b"}]}}) as mock:
        config.write_text(only_these_servers(mock.root, ollama=mock.url))
        harness = await harness_for("s", {"settings": tomllib.loads(config.read_text())}, may_ask=False)
    core = harness.config.core
    assert (core.model, core.max_steps, harness.config.has_workspace) == ("ollama:qwen3:8b", 7, False)


def test_a_key_is_not_sent_to_a_url_on_a_guess(cli, config, scripted_server):
    server = scripted_server("Hello.")
    failed = cli("run", "Hi", "--base-url", server.url, env={"DEEPSEEK_API_KEY": "sk-for-the-test"})
    assert (failed.returncode, "Pass --model" in failed.stderr, server.requests) == (2, True, [])


def test_without_a_terminal_the_choices_are_printed(cli, config):
    failed = cli("run", "Hi")
    assert (failed.returncode, len(failed.stderr.splitlines())) == (2, 5)
    assert all(way in failed.stderr for way in ("ANTHROPIC_API_KEY", "Ollama", "--model local", "harness demo"))


def test_at_a_terminal_the_choice_is_asked_and_saved(config, workspace):
    before = config.read_text()
    with terminal(HARNESS, workspace, columns=160) as term:
        term.wait("Which will you use?")
        term.keys("Down", "Enter")
        for name, attempt in ("nonesuch", "Unknown model"), ("deepseek-flash", READY):
            term.wait("VENDOR:NAME:\n")
            term.send(name)
            term.wait("config.toml:\n")
            term.send("sk-typed-in-1")
            term.wait(attempt)
        assert "sk-typed" not in term.everything()
    assert config.read_text() == f'model = "deepseek-flash"\napi_key = "sk-typed-in-1"\n{before}'
    assert config.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("old", [b"", b"\xef\xbb\xbf# Mine\r\n[shell]\r\ntimeout = 5", b"[a]\nmodel = 'x'\n"])
def test_saving_keeps_what_is_in_the_file_and_its_link(tmp_path, old):
    (target := tmp_path / "dotfile").write_bytes(old)
    (link := tmp_path / "config.toml").symlink_to(target)
    save_settings(link, {"model": 'a"b'})
    assert tomllib.loads(target.read_text("utf-8-sig")) == {"model": 'a"b', **tomllib.loads(old.decode("utf-8-sig"))}
    assert (link.is_symlink(), target.read_bytes().endswith(old.removeprefix(b"\xef\xbb\xbf"))) == (True, True)


def test_a_file_that_saving_would_break_is_left_alone(tmp_path, capsys):
    (path := tmp_path / "config.toml").write_text('model = ""\n')
    save_settings(path, {"model": "local"})
    assert (path.read_text(), "could not be saved" in capsys.readouterr().err) == ('model = ""\n', True)


def test_without_a_terminal_plain_harness_runs_the_piped_task(cli, scripted_server):
    server = scripted_server("Hello.")
    assert cli("--model", "m", "--base-url", server.url, input="Say hello").stdout == "Hello.\n"
    assert "Say hello" in json.dumps(server.requests)
