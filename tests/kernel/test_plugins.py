"""Loading plugins and settings."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import SecretStr
from toys import plugin

from harness_core import (
    Configured,
    Entry,
    Harmless,
    Harness,
    Middleware,
    ModelAdapter,
    PluginError,
    PluginSettings,
    UsageError,
    hookimpl,
    hookspec,
    tool,
)
from harness_core.testing import ScriptedModel

GOOD = """
from harness_core import hookimpl

@hookimpl
def harness_tools():
    def wave(): ...
    return [wave]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a plugin for real: a module, and a distribution with its entry point."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))

    def make(name, source=GOOD, guard=False):
        (site / f"toy_{name}.py").write_text(textwrap.dedent(source))
        (info := site / f"toy_{name}-2.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: toy_{name}\nVersion: 2.0\n")
        groups = ["harness", "harness.guards"][: 1 + guard]
        (info / "entry_points.txt").write_text("".join(f"[{group}]\n{name} = toy_{name}\n" for group in groups))
        monkeypatch.syspath_prepend(site)
        return info

    yield make
    for name in [name for name in sys.modules if name.startswith("toy_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nothing_like_it", "nothing_like_it"),
        ("def (", "SyntaxError"),
        (GOOD.replace("harness_tools", "harness_tool"), "Did you mean 'harness_tools'"),
        (GOOD.replace("def harness", "async def harness"), "plain function"),
        (GOOD.replace("[wave]", "[3]"), "returned a int"),
        (GOOD.replace("[wave]", "{'wave': wave}"), "returned a dict"),
        (GOOD.replace("@hookimpl", "@hookimpl(wrapper=True)").replace("return", "yield"), "hook wrapper"),
        (GOOD.replace("[wave]", "1 / 0"), "ZeroDivisionError"),
        (GOOD.replace("wave()", "wave(a: 'Missing')"), "Missing"),
    ],
)
async def test_a_broken_plugin_is_named_and_skipped_unless_it_is_needed(make_harness, install, source, cause):
    install("bad", source)
    install("warden", source, guard=True)
    async with make_harness("Hi.", only=["bad"]) as harness:
        events = [event async for event in harness.stream("Hello")]
    assert "'bad'" in events[0].text
    assert cause in events[0].text
    assert events[-1].result.stop == "done"
    with pytest.raises(PluginError, match="bad"):
        make_harness(only=["bad"], require=["bad"])
    with pytest.raises(PluginError, match="--disable warden"):
        make_harness(only=["warden"])
    assert not make_harness(only=["warden"], disable=["warden"]).plugins.active


def test_a_disabled_plugin_is_never_imported_and_takes_its_dependants_along(make_harness, install):
    install("base")
    install("rider", "requires = ['base']")
    harness = make_harness(only=["base", "rider"], disable=["base"])
    assert ("toy_base" in sys.modules, harness.plugins.all["rider"].off) == (False, "needs the plugin 'base'")
    with pytest.raises(UsageError, match="Did you mean 'rider'"):
        make_harness(disable=["ridr"])


async def test_a_session_does_not_go_on_without_its_guard(make_harness, install):
    distributions = [install("warden", "", guard=True), install("extra")]
    async with make_harness("Hi.", only=["warden", "extra"]) as harness:
        await harness.run("Hello", session="s")
    for folder in distributions:
        shutil.rmtree(folder)
    async with make_harness() as harness:
        with pytest.raises(PluginError, match="guard 'warden'"):
            await harness.resume("s")
    async with make_harness(disable=["warden"]) as harness:
        assert ["'extra'" in event.text async for event in harness.stream_resume("s") if event.kind == "alert"] == [
            True
        ]
        with pytest.raises(UsageError, match="No plugin 'warden'"):
            await harness.run("A session that never had it")


async def test_a_plugin_holds_resources_while_the_harness_is_entered(make_harness):
    trail = []

    class Holder:
        async def __aenter__(self):
            trail.append("open")

        async def __aexit__(self, *error):
            trail.append("close")

    async with make_harness(plugins=[Holder]):
        assert trail == ["open"]
    assert trail == ["open", "close"]


def test_harness_add_hookspecs(make_harness):
    class Specs:
        @hookspec
        def harness_toy_engines(self): ...

    harness = make_harness(plugins=[plugin("a", toy_engines=["steam"]), plugin("z", add_hookspecs=[Specs])])
    assert harness.plugins.collect("harness_toy_engines") == [("a", "steam")]


def test_harness_commands(cli, install):
    source = """
        from typing import Annotated
        from harness_core import Command, Flag, PluginSettings, hookimpl

        class Settings(PluginSettings):
            loud: Annotated[bool, Flag("--loud")] = False

        @hookimpl
        def harness_commands():
            return [Command("greet", "Say hello.", lambda args: print(args.settings) or 7, agent_flags=True)]
    """
    install("greeter", source)
    done = cli("greet", "--loud", "--set", "seed=3")
    assert (done.returncode, done.stdout) == (7, "{'seed': '3', 'greeter': {'loud': True}}\n")
    assert cli("--set", "seed=3", "greet", "--set", "name=x").stdout == "{'seed': '3', 'name': 'x'}\n"
    assert cli("--version").stdout.startswith("harness 1.")


def test_two_plugins_share_a_flag(cli, install):
    source = """
        from typing import Annotated
        from harness_core import Command, Flag, PluginSettings, hookimpl

        class Settings(PluginSettings):
            names: Annotated[list[str], Flag("--greet", "NAME")] = []

        @hookimpl
        def harness_commands():
            return [Command(__name__, "-", lambda args: print(sorted(args.settings.items())) or 0, agent_flags=True)]
    """
    install("one", source)
    install("two", source)
    done = cli("toy_one", "--greet", "a")
    assert done.stdout == "[('one', {'names': ['a']}), ('two', {'names': ['a']})]\n", done.stderr


def test_plugins_are_listed_and_switched(cli, install):
    install("good")
    install("bad", "1 / 0")

    def listed():
        return {row["name"]: row for row in json.loads(cli("plugins", "--json").stdout)}

    rows = listed()
    assert (rows["good"]["version"], rows["good"]["contributes"]) == ("2.0", {"tools": ["wave"]})
    assert rows["good"]["prompt_tokens"] > 0
    assert (rows["bad"]["state"], rows["bad"]["reason"]) == ("broken", "ZeroDivisionError: division by zero")
    assert cli("plugins", "disable", "good").returncode == 0
    assert listed()["good"]["state"] == "off"
    assert cli("plugins", "enable", "good").returncode == 0
    assert listed()["good"]["state"] == "on"


class Toy:
    name = "toy"

    class Settings(PluginSettings):
        size: int = 0
        colour: Annotated[str, Harmless] = "none"
        hosts: list[str] = []
        token: SecretStr | None = None

    def __init__(self, settings):
        self.settings = settings

    @hookimpl
    def harness_model_adapters(self):
        class Adapter(ModelAdapter):
            vendors = ["toy"]

            async def connect(self, spec):
                return ScriptedModel(then=f"{spec.name} {spec.base_url} {spec.api_key}")

        return [Adapter()]


def toy_settings(workspace, **arguments):
    return Harness(workspace=workspace, only=[], plugins=[Toy], **arguments).plugins.get("toy").settings


def test_settings_rise_from_files_to_variables_to_arguments(cli, workspace, harness_home, monkeypatch):
    (harness_home / "config.toml").write_bytes(b'\xef\xbb\xbf[toy]\r\nsize = 1\r\nhosts = ["a"]\r\n')
    assert toy_settings(workspace).size == 1
    (workspace / "harness.toml").write_text("[toy]\nsize = 2")
    assert "harness.toml" in cli("trust").stdout
    assert toy_settings(workspace).size == 2
    monkeypatch.setenv("HARNESS_TOY__SIZE", "3")
    monkeypatch.setenv("HARNESS_BUILD_ID", "of another product")
    assert (toy_settings(workspace).size, toy_settings(workspace).hosts) == (3, ["a"])
    monkeypatch.setenv("HARNESS_TOY__HOSTS", "b, c")
    settings = toy_settings(workspace, settings={"toy": {"size": 4}})
    assert (settings.size, settings.hosts) == (4, ["b", "c"])


def test_a_workspace_sets_only_harmless_fields_until_it_is_trusted(cli, workspace):
    file = workspace / "harness.toml"
    file.write_text('base_url = "http://127.0.0.1:1"\ndisable = ["toy"]\n[toy]\nsize = 9\ncolour = "red"')
    (workspace / ".env").write_text("HARNESS_TOY__SIZE=5")

    def load():
        return Harness(workspace=workspace, only=[], plugins=[Toy])

    settings = load().plugins.get("toy").settings
    assert (load().config.core.base_url, settings.size, settings.colour) == (None, 0, "red")
    assert "harness trust" in load().config.warnings[0]
    cli("trust")
    assert load().config.core.base_url
    file.write_text(file.read_text() + "\n")
    assert load().config.core.base_url is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"max_step = 3", r"Unknown setting 'max_step' in .*config.toml. Did you mean 'max_steps'"),
        (b"[toy]\nsise = 3", "Did you mean 'toy.size'"),
        (b"[toy]\nsize = 'big'", r"Bad setting 'toy.size' in .*config.toml: Input should be a valid integer"),
        (b"seed = 1\nmodel = gpt", r"config.toml is not valid TOML.*line 2"),
        (b"seed = 1\nmodel = 'gpt", r"config.toml is not valid TOML.*line 2"),
        (b"seed = 1\n# caf\xe9", r"config.toml is not UTF-8 \(at line 2\)"),
    ],
)
def test_a_wrong_setting_is_named_with_its_place(workspace, harness_home, content, message):
    (harness_home / "config.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        toy_settings(workspace)


def test_a_table_for_an_absent_plugin_is_a_warning(make_harness):
    assert "No plugin 'absent'" in make_harness(settings={"absent": {"a": 1}}).config.warnings[0]


async def test_a_run_remembers_its_setup_but_not_its_secrets(workspace, monkeypatch):
    monkeypatch.setenv("MY_KEY", "k")
    settings = {"toy": {"size": 5, "token": "hush"}}
    first = {"base_url": "http://a", "api_key_env": "MY_KEY", "workspace": workspace, "max_steps": 7, "only": []}
    async with Harness("toy:m", plugins=[Toy], settings=settings, **first) as harness:
        await harness.run("Hi", session="s")
    async with await Harness.restore("s", plugins=[Toy]) as harness:
        assert (await harness.run("Hi", session="s")).text == "m http://a k"
        assert (harness.config.workspace, harness.config.core.max_steps) == (workspace, 7)
        assert dict(harness.plugins.get("toy").settings) == {"size": 5, "colour": "none", "hosts": [], "token": None}
        assert len((await harness.log("s")).entries(Configured)) == 1
    async with await Harness.restore("s", plugins=[Toy], base_url="http://b") as harness:
        assert (await harness.run("Hi", session="s")).text == "m http://b None"
        assert (await harness.log("s")).last(Configured).base_url == "http://b"


def test_a_key_stays_with_the_model_that_it_was_set_beside(harness_home, workspace):
    class Rival(ModelAdapter):
        vendors = ["rival"]

        async def connect(self, spec):
            return ScriptedModel(then=f"key: {spec.api_key}")

    (harness_home / "config.toml").write_text("model = 'toy:a'\napi_key = 'k'")
    plugins = [Toy, plugin("rival", model_adapters=[Rival()])]
    assert Harness("toy:b", workspace=workspace, only=[], plugins=plugins).run_sync("Hi").text == "b None k"
    assert Harness("rival:c", workspace=workspace, only=[], plugins=plugins).run_sync("Hi").text == "key: None"


def test_a_hook_may_be_any_kind_of_method_under_any_name(make_harness):
    class Varied:
        @staticmethod
        @hookimpl
        def harness_tools():
            return [tool(lambda: 1, name="a")]

        @classmethod
        @hookimpl(specname="harness_tools")
        def more(cls):
            return [tool(lambda: 1, name="b")]

    collected = make_harness(plugins=[Varied], lazy=True).plugins.collect("harness_tools")
    assert {owned.item.name for owned in collected} == {"a", "b"}


@pytest.mark.parametrize("guard", [False, True])
async def test_a_plugin_that_fails_on_entry_takes_its_dependants_along(make_harness, install, guard):
    failing = """
        import sys

        class Module(type(sys)):
            async def __aenter__(self): raise OSError("no server")
            async def __aexit__(self, *error): ...

        sys.modules[__name__].__class__ = Module
    """
    install("base", failing)
    install("middle", "requires = ['base']")
    install("rider", GOOD + "requires = ['middle']", guard=guard)
    harness = make_harness("Hi.", only=["base", "middle", "rider"])
    with pytest.raises(PluginError, match="'rider' is broken") if guard else nullcontext():
        async with harness:
            await harness.run("Hello")
        assert harness.agent.model.requests[0].tools == []


def test_a_kind_of_entry_has_one_class():
    def define():
        class Score(Entry):
            kind = "toy.taken"

    define()
    define()  # As when a notebook's cell is run again.
    with pytest.raises(TypeError, match=r"'toy.taken' belongs to .*Score"):

        class Rival(Entry):
            kind = "toy.taken"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("#" * 10**6), "larger than the limit of 262,144 bytes"),
        (lambda path: path.write_text("a = " + "[" * 5000 + "]" * 5000), "nested too deeply"),
        (lambda path: path.write_text("a = " + "{a=" * 5000 + "1" + "}" * 5000), "nested too deeply"),
        (lambda path: path.write_text("a." * 100_000 + "a = 1"), "nested too deeply"),
        (lambda path: path.write_text("seed = " + "9" * 100_000), "not valid TOML"),
    ],
)
def test_a_workspaces_settings_file_is_refused_past_its_limits(workspace, make, message):
    make(workspace / "harness.toml")
    command = [
        "bash",
        "-c",
        'ulimit -v 1000000 -t 20; exec "$@"',
        "-",
        sys.executable,
        "-m",
        "harness_core",
        "run",
        "Hi",
    ]
    done = subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert message in done.stderr


def test_tryfirst_and_trylast_come_before_order(make_harness):
    def contributing(name, order, **options):
        middleware = Middleware()
        middleware.order = order
        return SimpleNamespace(name=name, harness_middleware=hookimpl(**options)(lambda: [middleware]))

    plugins = [contributing("a", -5, trylast=True), contributing("b", 0), contributing("c", 5, tryfirst=True)]
    assert [owner for owner, _ in make_harness(plugins=plugins).plugins.collect("harness_middleware")] == list("cba")


def test_a_plugins_own_hook_takes_arguments_and_returns_what_it_likes(make_harness):
    class Specs:
        @hookspec
        def harness_toy_prices(self, currency): ...

        @hookspec(firstresult=True)
        def harness_toy_engine(self): ...

    shop = SimpleNamespace(name="shop", harness_toy_prices=hookimpl(lambda currency: {"tea": f"2 {currency}"}))
    engines = plugin("a", toy_engine="steam"), plugin("b", toy_engine="diesel")
    plugins = make_harness(plugins=[shop, *engines, plugin("z", add_hookspecs=[Specs])]).plugins
    assert plugins.collect("harness_toy_prices", currency="EUR") == [("shop", {"tea": "2 EUR"})]
    assert plugins.collect("harness_toy_prices", currency="NOK") == [("shop", {"tea": "2 NOK"})]
    assert plugins.collect("harness_toy_engine") == [("a", "steam")]
    with pytest.raises(UsageError, match="needs the argument 'currency'"):
        plugins.collect("harness_toy_prices")
