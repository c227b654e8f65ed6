"""Keeps the workspace, where the model can write, off the module path of a server that is run with `python -m`."""

import os
import re

RUNNERS = {"uv", "uvx", "poetry", "pipenv", "pdm"}
"""Programs that pass a command on as it is, to run in the same folder."""

# `-P` would do for an installed server, but only from Python 3.11, and would not find a project's own.
RUN_MODULE = """import sys
had_folder = sys.path[0] == ""
del sys.path[:had_folder], sys.argv[0]
import importlib.util, os, runpy
if had_folder and not importlib.util.find_spec(sys.argv[0].partition(".")[0]):
    sys.path.insert(0, os.getcwd())
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)"""


def preferring_installed(command: list[str]) -> list[str]:
    """The same command, but a module that is installed is run without the current folder on its path."""
    names = [os.path.basename(word).removesuffix(".exe") for word in command]
    for at in range(len(command)) if names[0] in RUNNERS else [0]:
        if re.fullmatch(r"python[\d.]*", names[at]):
            option = at + 1
            while option < len(command) and re.fullmatch(r"-[bBEIOPqsSu]+", command[option]):
                option += 1
            if command[option : option + 1] == ["-m"]:
                return [*command[:option], "-c", RUN_MODULE, *command[option + 1 :]]
    return command
