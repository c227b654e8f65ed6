"""Adds `harness new-plugin`, which copies the example package beside this file under a new name."""

import json
import re
from argparse import ArgumentParser, Namespace
from importlib.metadata import distribution
from pathlib import Path

from harness_core import Command, CoreSettings, UsageError, hookimpl, without_password

EXAMPLE = Path(__file__).parent / "harness-plugin-example"


def kernel_source(given: str | None) -> str:
    """A URL for the kernel: by default, where this one was installed from. The name on PyPI is not ours."""
    if given and "://" not in given and not Path(given).exists():
        raise UsageError(f"--kernel takes a path or a git URL, and there is no {given}.")
    if given:
        return f"git+{given.removeprefix('git+')}" if "://" in given else Path(given).resolve().as_uri()
    origin = json.loads(distribution("harness-core").read_text("direct_url.json") or "{}")
    if not origin:
        raise UsageError("Say where harness-core is, with --kernel and the path of a clone or a git URL.")
    url = without_password(origin["url"])
    return f"git+{url}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else url


def new_plugin(args: Namespace) -> int:
    """Write the package, in a new folder of the workspace."""
    name = args.name.removeprefix("harness-plugin-").replace("-", "_")
    if not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise UsageError(f"A plugin's name is lowercase letters, digits and hyphens, not {args.name!r}.")
    if name in args.plugins.all or name in CoreSettings.model_fields:
        raise UsageError(f"The name {name!r} is taken by an installed plugin or a setting.")
    project = f"harness-plugin-{name.replace('_', '-')}"
    target, kernel = Path(args.workspace or ".") / project, kernel_source(args.kernel)
    if target.exists():
        raise UsageError(f"{target} exists already.")
    for source in EXAMPLE.rglob("*"):
        if source.is_file() and "__pycache__" not in source.parts:
            text = project.join(part.replace("example", name) for part in source.read_text().split(EXAMPLE.name))
            copy = target / str(source.relative_to(EXAMPLE)).replace("example", name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text.replace("file:///KERNEL_URL", kernel))
    print(f"Wrote {target}. To test it:\n  cd {target} && uv run pytest")
    return 0


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--kernel", metavar="PATH_OR_URL", help="Where its tests get harness-core from.")


@hookimpl
def harness_commands() -> list[Command]:
    return [Command("new-plugin", "Write the package of a new plugin.", new_plugin, _arguments)]
