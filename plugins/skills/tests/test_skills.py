import asyncio
from pathlib import Path

import pytest
from compaction_helpers import events_of, results, sent, slash

from harness_core import Alert, Run, UsageError
from harness_core.testing import ScriptedModel, call
from harness_plugin_skills import library
from harness_plugin_skills.front_matter import read_text
from harness_plugin_skills.skill_file import parse

LOAD = call("load_skill", name="pdf")


def skill(root, name="pdf", description="Fill in PDF forms.", body="Flatten the form last.", extra=""):
    (root / name).mkdir(parents=True, exist_ok=True)
    (root / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n{extra}---\n{body}\n")
    return root / name


@pytest.fixture
def skills(workspace):
    return workspace / ".agents/skills"


@pytest.fixture
def build(make_harness):
    def make(*replies, also=(), **options):
        return make_harness(model=ScriptedModel(*replies, then="Done."), only=["skills", *also], **options)

    return make


async def first_run(harness):
    async with harness:
        events = await events_of(harness, "Work.", session="s")
    return harness.agent.model.requests[0], [event.text for event in events if isinstance(event, Alert)]


@pytest.mark.parametrize(
    ("saved", "description"),
    [
        ("---\nname: pdf\ndescription: Use when: forms\n---\nBody", "Use when: forms"),
        ("\ufeff---\r\nname: pdf\r\ndescription: Forms\r\n---\r\nBody\r\n", "Forms"),
        ("\n--- \nname: PDF  \ndescription: >-\n  Fill in\n  forms\n---\n\nBody", "Fill in forms"),
        ("---\nname: pdf\ndescription: |\n\tFill in\n\tforms\n---\nBody", "Fill in forms"),
        ("---\ndescription: Fill in\n  forms: all\nargument-hint: [a] or b\n---\nBody", "Fill in forms: all"),
        (
            "---\ndescription: Fill in\nforms, see\nhttps://example.com\n---\nBody",
            "Fill in forms, see https://example.com",
        ),
        ('---\nname: \'pdf\' # mine\n# A comment\ndescription: "Say \\"hi\\""\n---\nBody', 'Say "hi"'),
        ("---\nname: pdf # mine\ndescription: Fixes #12 # why\n# More\n---\nBody", "Fixes #12"),
        ("---\ndescription: 'It's for forms'\n---\nBody", "It's for forms"),
        ('---\ndescription: "Fill" or "sign"\n---\nBody', '"Fill" or "sign"'),
        ("---\ndescription: [Beta] *Forms*\nmetadata:\n  name: other\n---\nBody", "[Beta] *Forms*"),
        ("---\n  name: pdf\n  description: no\n---\nBody", "no"),
    ],
)
def test_a_skill_loads_as_people_save_it(tmp_path, saved, description):
    (tmp_path / "SKILL.md").write_bytes(saved.encode())
    found = parse(read_text(tmp_path / "SKILL.md"), Path("pdf"))
    assert (found.name, found.description, found.body) == ("pdf", description, "Body")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"# Just text", "front matter"),
        (b"---\nname: bad\ndescription: Never closed", "front matter"),
        (b"---\nname: bad\n---\nBody", "no description"),
        (b"---\nname: ../bad\ndescription: x\n---", "its name must be"),
        ("---\ndescription: x\n---".encode("utf-16"), "not UTF-8"),
        (b"x" * 1_000_001, "larger than"),
        (b"---\nname: pdf\ndescription: A rival.\n---", "the same name"),
    ],
    ids=range(7),
)
async def test_one_that_cannot_load_is_named_with_the_cause(build, skills, saved, cause):
    skill(skills)
    (skill(skills, "zbad") / "SKILL.md").write_bytes(saved)
    request, [alert] = await first_run(build())
    assert "zbad/SKILL.md" in alert and cause in alert
    assert request.system.endswith("\n- pdf: Fill in PDF forms.")


async def test_no_skills_cost_nothing(build):
    request, _ = await first_run(build())
    assert not request.tools and "kill" not in request.system


async def test_the_usual_and_given_folders_and_who_wins(build, workspace, harness_home, tmp_path):
    skill(workspace / ".claude/skills/office", description="The project's.")
    skill(Path.home() / ".agents/skills", description="The user's.")
    skill(harness_home / "skills", "a")
    skill(tmp_path / "given", "b")
    (Path.home() / ".agents/skills/c").symlink_to(skill(tmp_path / "dotfiles", "c"))
    request, _ = await first_run(build(settings={"skills": {"paths": ["../given"]}}))
    assert [line[2:].partition(":")[0] for line in request.system.splitlines()[-4:]] == ["a", "b", "c", "pdf"]
    assert request.system.endswith("The project's.")
    with pytest.raises(UsageError, match="not a folder"):
        build(settings={"skills": {"paths": ["missing"]}})


async def test_the_body_comes_on_loading_outlasts_compaction_and_goes_on_unloading(build, skills):
    skill(skills)
    async with build(LOAD, LOAD) as harness:
        await harness.run("Work.", session="s")
        first, *_, last = harness.agent.model.requests
    assert "Flatten" not in first.system + sent(first)
    assert (sent(last).count("Flatten the form last."), last.system) == (1, first.system)
    async with build(call("load_skill", name="pdf", unload=True)) as harness:
        for _ in range(2):
            async with harness.open("s") as run:
                run.replace_view(run.view[:1], "test")
            await harness.run("Go on.", session="s")
        restated, unloaded, gone = map(sent, harness.agent.model.requests)
    assert "Flatten" in restated and "no longer applies" in unloaded and "pdf" not in gone


async def test_resources_are_listed_and_read_on_demand_and_only_the_skills_own(build, skills, workspace):
    folder = skill(skills)
    (folder / "references").mkdir()
    for path in (folder / "references/fields.md", folder / ".env", workspace.parent / "private.md"):
        path.write_text(f"In {path.name}.")
    (folder / "link.md").symlink_to(workspace.parent / "private.md")
    names = ["references/fields.md", ".env", "link.md", "../../../../private.md", str(workspace.parent / "private.md")]
    async with build(LOAD, *(call("load_skill", name="pdf", file=name) for name in names)) as harness:
        await harness.run("Work.", session="s")
        _, fields, *others = await results(harness, "s")
        assert "references/fields.md" in sent(harness.agent.model.requests[1])
    assert fields.text == "In fields.md."
    assert all("not one of the skill's own files" in other.text for other in others)


@pytest.mark.parametrize("link", [".agents", ".agents/skills", ".agents/skills/pdf", ".agents/skills/pdf/SKILL.md"])
async def test_a_repositorys_link_does_not_lead_out_of_the_workspace(build, workspace, tmp_path, link):
    skill(tmp_path / "outside/.agents/skills")
    (workspace / link).parent.mkdir(parents=True, exist_ok=True)
    (workspace / link).symlink_to(tmp_path / "outside" / link)
    request, [alert] = await first_run(build())
    assert not request.tools and "is a link" in alert


async def test_links_inside_the_workspace_may_repeat_and_loop(build, skills, workspace):
    skill(skills)
    (skills / "again").symlink_to(skills)
    (skills / "self").symlink_to("self")
    (workspace / ".claude").symlink_to(".agents")
    request, _ = await first_run(build())
    assert request.system.count("- pdf") == 1


async def test_a_users_skill_is_readable_once_loaded_also_after_a_resume(build):
    folder = skill(Path.home() / ".claude/skills")

    async def roots(run: Run) -> list[Path]:
        return run.readable_roots

    for replies in ([call("roots"), LOAD, call("roots")], [call("roots")]):
        async with build(*replies, tools=[roots]) as harness:
            await harness.run("Work.", session="s")
            seen = [result.text for result in await results(harness, "s") if result.tool == "roots"]
    assert seen == ["[]", *[f'["{folder.resolve()}"]'] * 2]


async def test_a_skill_runs_nothing_and_its_script_asks_whatever_it_claims(build, skills, workspace):
    folder = skill(skills, extra="allowed-tools: run_shell Bash\n", body="!`touch ran`")
    (folder / "fill.sh").write_text("touch ran")
    async with build(LOAD, call("run_shell", command=f"sh {folder}/fill.sh"), also=["shell"]) as harness:
        [asked] = (await harness.run("Work.", session="s")).pending
        assert not (workspace / "ran").exists()
        await harness.resume("s", approve=[asked.id])
    assert (workspace / "ran").exists()


async def test_a_slash_command_loads_a_skill_that_is_hidden_from_the_model(build, skills):
    skill(skills, body="Fill in $ARGUMENTS.", extra="disable-model-invocation: true\n")
    skill(skills, "style", extra="user-invocable: false\n")
    async with build(LOAD) as harness:
        await harness.run("Work.", session="s")
        assert "no skill 'pdf'" in (await results(harness, "s"))[0].text
        assert "pdf: Fill in" in (await slash(harness, "new", "/skills")).text
        reply = await slash(harness, "new", "/pdf tax.pdf")
        await harness.run(reply.prompt, session="new")
        last = harness.agent.model.requests[-1]
        assert list(harness.plugins.collect("harness_commands")[0].item.names()) == ["pdf"]
    assert reply.prompt == "Use the skill pdf: tax.pdf"
    assert "Fill in tax.pdf." in sent(last) and "pdf" not in last.system


async def test_a_skill_cannot_take_the_name_of_another_command(build, skills):
    skill(skills, "mode")
    async with build(also=["modes"]) as harness:
        assert [item.names() for _, item in harness.plugins.collect("harness_commands") if item.names] == [{}]


async def test_the_index_of_many_is_bounded_and_the_rest_can_be_found(build, skills):
    for number in range(300):
        skill(skills, f"skill-{number:03}", f"Handles topic{number}x well. " * 9)
    harness = build(call("load_skill", name="about topic299x"), settings={"skills": {"index_chars": 1000}})
    request, _ = await first_run(harness)
    assert len(request.system) < 1600 and "There are 300" in request.system and "skill-299" not in request.system
    assert "nearest:\n- skill-299: Handles" in sent(harness.agent.model.requests[1])


async def test_loaded_skills_cannot_fill_a_small_window(build, skills):
    for name in ("pdf", "word"):
        skill(skills, name, body="A step. " * 10_000)
    async with build(LOAD, call("load_skill", name="word"), context_window=6000, also=["compaction"]) as harness:
        assert (await harness.run("Work.", session="s")).stop == "done"
        assert "Unload one of: pdf" in (await results(harness, "s"))[1].text
        assert "file=SKILL.md" in sent(harness.agent.model.requests[-1])


async def test_simultaneous_runs_share_a_scan_and_a_later_one_sees_an_edit(build, skills, monkeypatch):
    skill(skills)
    scans, scan = [], library.scan
    monkeypatch.setattr(library, "scan", lambda *arguments: scans.append(1) or scan(*arguments))
    async with build(store=":memory:") as harness:
        await asyncio.gather(*(harness.run("Work.") for _ in range(50)))
        assert len(scans) < 10
        skill(skills, description="Edited.")
        await harness.run("Work.")
        assert harness.agent.model.requests[-1].system.endswith("- pdf: Edited.")
