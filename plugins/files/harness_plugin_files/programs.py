"""The programs that the harness itself runs on the host, unasked."""

import os
import shutil
import subprocess

from harness_plugin_files.paths import may_be_inside

__all__ = ["find_program", "listed_by", "output_of", "tracked_files"]


def find_program(name: str, workspace: str) -> str | None:
    """A program on the PATH, but never in the workspace, where the agent could have put it."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    path = os.pathsep.join(folder for folder in folders if not may_be_inside(os.path.realpath(folder), workspace))
    found = shutil.which(name, path=path)
    return found if found and not may_be_inside(os.path.realpath(found), workspace) else None


def output_of(command: list[str], directory: str, workspace: str) -> str | None:
    """What a program prints, or None if it is missing or fails."""
    if not (program := find_program(command[0], workspace)):
        return None
    # No protocol is allowed, so that git cannot fetch what a partial clone lacks.
    environment = {"HOME": os.path.expanduser("~"), "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
    environment |= {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL") if name in os.environ}
    try:
        done = subprocess.run(
            [program, *command[1:]],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=5,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode and done.stderr else os.fsdecode(done.stdout)


def listed_by(command: list[str], directory: str, workspace: str) -> list[str] | None:
    """The same, for a program that prints names that end in NUL."""
    output = output_of(command, directory, workspace)
    return None if output is None else output.split("\0")[:-1]


def tracked_files(top: str, workspace: str) -> dict[str, bool] | None:
    """The paths in git's index under `top`, each with whether it is a submodule."""
    lines = listed_by(["git", "-c", "core.fsmonitor=", "ls-files", "--stage", "-z"], top, workspace)
    if lines is None:
        return None
    return {os.path.join(top, line.partition("\t")[2]): line.startswith("160000") for line in lines}
