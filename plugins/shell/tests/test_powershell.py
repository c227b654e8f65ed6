"""The real PowerShell as the shell, and how its commands are approved."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from files_calls import outcome, shell, yes

from harness_core import UsageError

PWSH = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "harness-powershell/bin/pwsh"


@pytest.fixture
def make(make_harness):
    if not PWSH.exists():
        pytest.skip("PowerShell is missing: run bash .ci/setup/powershell.sh")

    def make(rules=None, **options):
        settings = {"shell": {"powershell": str(PWSH)}, "approvals": rules or {}}
        return make_harness(only=["shell", "files", "approvals"], settings=settings, **options)

    return make


async def test_the_folder_and_variables_last_and_failures_have_their_codes(make, workspace):
    (workspace / "sub").mkdir()
    async with make(approver=yes) as harness:
        run = partial(shell, harness, session="s")
        assert (await run("Set-Location sub; $env:PET = 'ö''tter'; 1..2 | % { $_ * 2 } # twice")).text == "2\n4\n"
        assert "Shell: PowerShell" in harness.agent.model.requests[0].system
        failed = await run("\"$env:PET in $(Split-Path -Leaf $PWD)\"; sh -c 'exit 3'")
        assert failed.text == "ö'tter in sub\n[Exit code 3]"
        assert (await run("throw 'broken'")).text == "broken\n[Exit code 1]"


@pytest.mark.parametrize("command", ["ls", "git status", "echo 'a’; Remove-Item b; ‘c'"])
async def test_nothing_is_proved_harmless_or_granted_by_prefix(make, command):
    async with make({"allow": [{"command": "git"}, {"command": "echo"}]}) as harness:
        request = await shell(harness, command)
    assert request.kind == "ask" and not request.similar_offer


async def test_a_rule_that_denies_still_holds(make):
    async with make({"deny": [{"command": "git push"}]}, approver=yes) as harness:
        assert (await shell(harness, "git push origin")).status == "denied"


async def test_a_missing_program_is_named(make_harness):
    with pytest.raises(UsageError, match="no-such-pwsh"):
        async with make_harness(only=["shell"], settings={"shell": {"powershell": "no-such-pwsh"}}):
            pass


@pytest.mark.skipif(not shutil.which("bwrap") or not PWSH.exists(), reason="run .ci/setup/sandbox.sh and powershell.sh")
@pytest.mark.parametrize("denied", [[], [{"command": "git push"}]])
async def test_in_a_sandbox_it_runs_unasked_unless_a_rule_might_be_missed(make_harness, workspace, denied):
    settings = {
        "shell": {"powershell": str(PWSH), "backend": "bubblewrap"},
        "sandbox": {"auto": True, "readable": [str(PWSH.parents[1])]},
        "approvals": {"deny": denied},
    }
    async with make_harness(only=["shell", "files", "approvals", "sandbox"], settings=settings) as harness:
        result = await shell(harness, "Set-Content a.txt written")
    assert outcome(result) == ("ask" if denied else "ok")
    assert (workspace / "a.txt").exists() != bool(denied)
