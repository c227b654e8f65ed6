import json
import os
import subprocess
from pathlib import Path

import pytest
from compaction_helpers import sent
from files_calls import plant, use
from PIL import Image as Picture

from harness_core import Middleware, ModelError, Prompt, Stop, Text, hookimpl, text_of
from harness_core.frontend import SlashCommands
from harness_plugin_skills.templates import Template

PLUGINS = ["skills", "approvals", "files", "shell"]


async def typed(harness, name, argument=""):
    reply = await SlashCommands(harness, []).call("s", name, argument)
    return reply, await harness.run(reply.prompt, session="s")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("All: $ARGUMENTS", 'All: one "two $1"'),
        ("$1, then $2, for $5", "one, then two $1, for $5"),
        ("$0, then $1", "one, then two $1"),
        ("$ARGUMENTS[1] for $0.50", "two $1 for $0.50"),
        ("$first in ${DIR} and ${OTHER}", "one in /d and ${OTHER}"),
    ],
)
def test_arguments_are_filled_in_as_the_file_counts_them(body, expected):
    assert Template(body, 'one "two $1"', {"DIR": "/d"}, ["first"]).text(body) == expected


@pytest.mark.parametrize("place", ["$ARGUMENTS", '"$ARGUMENTS"', "'$ARGUMENTS'", '"$(echo $ARGUMENTS)"'])
def test_an_argument_stays_text_in_a_command(place):
    words = "it's $(echo no); `echo no` \\ \" *"
    command = Template("", words, {}).command(f"echo {place} | awk '{{print $0}}'")
    assert subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout == words + "\n"


async def test_a_command_is_found_by_either_name_and_is_not_the_users_own_word(make_harness, workspace):
    text = "---\ndescription: Commit.\nargument-hint: [message]\nmodel: haiku\n---\nCommit as $1. See @a.txt, not @.env"
    plant(workspace, {".claude/commands/git/commit.md": text, "a.txt": "Attached.", ".env": "Hidden."})
    plant(Path.home(), {".claude/commands/mine.md": "# My own\nText.", ".claude/commands/approvals.md": "Taken."})
    async with make_harness("Done.", "Done.", only=PLUGINS, approver=lambda request: False) as harness:
        names = SlashCommands(harness, []).names()
        assert (names["git:commit"], names["commit"], names["mine"]) == (
            "Commit. [message]",
            "Commit. [message]",
            "My own",
        )
        assert "name is taken" in (await SlashCommands(harness, []).call("s", "commands")).text
        reply, _ = await typed(harness, "commit", "Ada")
        text = sent(harness.agent.model.requests[0])
        assert "Commit as Ada." in text and "Attached." in text and "Hidden." not in text
        assert "Commit as" not in (await harness.live_log("s")).last(Prompt).text
        assert "no effect here: model" in reply.text and not (await typed(harness, "commit"))[0].text


async def test_inline_shell_is_approved_like_any_command_and_runs_once(make_harness, workspace):
    text = "---\nallowed-tools: Bash\n---\nFiles: !`ls`\n```!\necho $1 >> log; cat log\n```\nWow!`no`"
    plant(workspace, {".harness/commands/go.md": text, "a.txt": ""})
    async with make_harness(only=PLUGINS) as harness:
        _, result = await typed(harness, "go", "word")
    assert [request.action.command for request in result.pending] == ["echo word >> log; cat log"]
    async with make_harness("Done.", "Again.", only=PLUGINS) as harness:
        assert (await harness.resume("s", approve=[result.pending[0].id])).stop == "done"
        await harness.run("More.", session="s")
        text = sent(harness.agent.model.requests[-1])
    assert (workspace / "log").read_text() == "word\n"
    assert text.count("The command /go says") == 1 and "a.txt" in text and "Wow!`no`" in text


async def test_a_command_outlasts_a_compaction_until_the_next_prompt(make_harness, workspace):
    async def compact():
        async with harness.open("s") as run:
            run.replace_view(run.view[:1], "test")

    plant(workspace, {".harness/commands/go.md": "Count the bolts."})
    async with make_harness(ModelError("No.", "refused"), "Done.", "Done.", only=PLUGINS) as harness:
        await typed(harness, "go")
        await compact()
        await harness.resume("s")
        assert "Count the bolts." in sent(harness.agent.model.requests[1])
        await compact()
        await harness.run("Something else.", session="s")
        assert "Count the bolts." not in sent(harness.agent.model.requests[2])


async def test_a_command_whose_prompt_was_not_sent_does_nothing(make_harness, workspace):
    plant(workspace, {".harness/commands/go.md": "!`touch a`"})
    async with make_harness("Done.", only=PLUGINS) as harness:
        await SlashCommands(harness, []).call("s", "go")
        assert (await harness.run("Something else.", session="s")).stop == "done"


async def test_a_repositorys_links_and_odd_files_are_no_commands(make_harness, workspace):
    plant(workspace, {".env": "Secret.", ".claude/commands/wide.md": "é".encode("utf-16"), "../outside/a.md": "Out."})
    (workspace / ".claude/commands/env.md").symlink_to(workspace / ".env")
    (workspace / ".claude/commands/out").symlink_to(workspace.parent / "outside")
    os.mkfifo(workspace / ".claude/commands/pipe.md")
    async with make_harness("Done.", only=PLUGINS) as harness:
        listing = (await SlashCommands(harness, []).call("s", "commands")).text
        assert len((await harness.run("Go.")).alerts) == 4
    assert listing.startswith("There are none.") and listing.count("is skipped") == 4


async def test_a_skill_gets_its_folder(make_harness, workspace):
    plant(workspace, {".claude/skills/audit/SKILL.md": "---\ndescription: A.\n---\nRead ${CLAUDE_SKILL_DIR}/x. !`ls`"})
    async with make_harness(only=PLUGINS) as harness:
        await use(harness, "load_skill", name="audit")
        text = sent(harness.agent.model.requests[-1])
    assert f"Read {workspace}/.claude/skills/audit/x." in text and "have not been run" in text


def test_harness_run_takes_a_command(cli, workspace, scripted_server):
    plant(workspace, {".claude/commands/explain.md": "Explain $ARGUMENTS to a newcomer."})
    server = scripted_server(then="Done.")
    model = "--model", "scripted", "--base-url", server.url
    assert cli("run", "/explain main.py", *model).returncode == 0
    assert "Explain main.py to a newcomer." in json.dumps(server.requests[0])
    assert "/explain: Explain" in cli("run", "/commands", *model).stdout and len(server.requests) == 1
    assert "no command /tmp" in cli("run", "/tmp is full", *model).stderr
    assert "/tmp is full" in json.dumps(server.requests[1])


class Screening(Middleware):
    name = "screening"

    @hookimpl
    def harness_middleware(self):
        return [self]

    async def prompt(self, run, parts):
        if "classified" in text_of(parts):
            raise Stop("blocked", "It is classified.")
        return [Text(text_of(parts).replace("ada@example.org", "[address]"))]


@pytest.mark.parametrize("file", ["commands/greet.md", "skills/greet/SKILL.md"])
async def test_arguments_reach_the_text_only_as_the_middleware_lets_them_through(make_harness, workspace, file):
    plant(workspace, {f".claude/{file}": "---\ndescription: Greet.\n---\nWrite to <$ARGUMENTS>."})
    async with make_harness("Done.", only=PLUGINS, plugins=[Screening()]) as harness:
        assert (await typed(harness, "greet", "classified plans"))[1].stop == "blocked"
        reply = await SlashCommands(harness, []).call("s", "greet", "ada@example.org\n\nand Bob")
        await harness.run(f"{reply.prompt}\n\nPiped input.", session="s")
        logged = repr((await harness.log("s")).all)
    assert "Write to <[address]\n\nand Bob>." in "".join(m.text for m in harness.agent.model.requests[0].messages)
    assert "ada@" not in logged and "plans" not in logged


async def test_an_image_that_a_command_names_is_left_for_the_model_to_read(make_harness, workspace):
    plant(workspace, {".harness/commands/go.md": "Match @design.png"})
    Picture.new("RGB", (8, 8)).save(workspace / "design.png")
    async with make_harness("Done.", only=PLUGINS) as harness:
        await typed(harness, "go")
    assert "[design.png is not text. To see it, call read_file.]" in sent(harness.agent.model.requests[0])
