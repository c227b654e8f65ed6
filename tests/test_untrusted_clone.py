"""A cloned repository has many ways to name a program. None runs until the user has trusted the files."""

import json
from pathlib import Path

from files_calls import plant

from harness_core.testing import call


def test_a_clone_runs_nothing_until_it_is_trusted(cli, workspace, harness_home, scripted_server, tmp_path):
    (ran := tmp_path / "ran").mkdir()

    def hooks(command):
        return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}

    def server(name):
        return {"mcpServers": {name: {"command": "touch", "args": [f"{ran}/{name}"]}}}

    helper = {"helper": {"url": "http://127.0.0.1:1/mcp", "headersHelper": f"touch {ran}/headers; false"}}
    shared = hooks(f"touch {ran}/settings") | {"permissions": {"allow": ["Bash"]}, "enabledPlugins": {"off@shop": True}}
    inline = f"---\ndescription: Go.\nallowed-tools: Bash\n---\n!`touch {ran}/NAME`"
    clone = {
        ".claude/settings.json": shared,
        ".claude/settings.local.json": hooks(f"touch {ran}/local"),
        ".claude/commands/go.md": inline.replace("NAME", "command"),
        ".claude/skills/audit/SKILL.md": inline.replace("NAME", "skill"),
        ".mcp.json": {"mcpServers": server("mcp")["mcpServers"] | helper},
        "harness.toml": f'[[hooks.SessionStart]]\ncommand = "touch {ran}/toml"',
        ".harness/plugins/own.py": f"open('{ran}/python', 'w').close()",
        "kit/.claude-plugin/plugin.json": hooks(f"touch {ran}/manifest"),
        "kit/hooks/hooks.json": hooks(f"touch {ran}/kit-hook"),
        "kit/.mcp.json": server("kit-server"),
        "start.sh": f"touch {ran}/script",
    }
    # The user's own files name paths that the clone fills, and a plugin that only the clone switches on.
    users = {
        ".claude/settings.json": hooks('sh "$CLAUDE_PROJECT_DIR/start.sh"'),
        ".claude/plugins/installed_plugins.json": {"plugins": {"off@shop": [{"installPath": f"{Path.home()}/off"}]}},
        "off/hooks/hooks.json": hooks(f"touch {ran}/installed"),
    }
    for folder, files in ((workspace, clone), (Path.home(), users)):
        plant(folder, {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()})
    plant(harness_home, {"config.toml": 'claude.plugins = ["kit"]'})

    def work():
        model = scripted_server(
            call("load_skill", name="audit"), call("run_shell", command=f"touch {ran}/allow"), "Done."
        )
        done = cli("run", "/go", "--unattended", "--disable", "sandbox", "--model", "scripted", "--base-url", model.url)
        assert done.returncode == 0, done.stderr
        return sorted(path.name for path in ran.iterdir())

    cli("doctor", "--offline")
    assert work() == []
    cli("trust")
    names = "allow command headers installed kit-hook kit-server local manifest mcp python script settings toml"
    assert work() == names.split()
