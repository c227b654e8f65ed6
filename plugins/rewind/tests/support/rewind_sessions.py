"""What the tests of rewind share."""

import os

from harness_core import Prompt, SlashCommand, SlashContext
from harness_core.testing import call

MB = 2**20


def picture(top):
    """Every path with its mode, and its content or target."""
    paths = [top.joinpath(folder, name) for folder, folders, files in os.walk(top) for name in folders + files]
    return {
        str(path.relative_to(top)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in paths
    }


def stored_bytes(home):
    return sum(path.stat().st_size for path in home.glob("rewind/*/snapshots.db"))


def shell(command, **more):
    return call("run_shell", command=command, **more)


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


class Session:
    def __init__(self, harness, name="s"):
        self.harness, self.name = harness, name

    async def turn(self, *calls):
        self.harness.agent.model.replies += [*calls, "Done."]
        result = await self.harness.run("Change things.", session=self.name)
        assert result.stop == "done", result.detail

    async def rewind(self, argument=""):
        commands = [item for owner, item in self.harness.plugins.collect("harness_commands") if owner == "rewind"]
        [command] = [item for item in commands if isinstance(item, SlashCommand) and item.name == "rewind"]
        return (await command.run(SlashContext(self.harness, self.name, "rewind", argument))).text

    async def prompts(self):
        return len((await self.harness.log(self.name)).entries(Prompt))
