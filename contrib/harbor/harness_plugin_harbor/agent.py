"""The agent that Harbor runs: `harbor run --agent harness_plugin_harbor.agent:Agent`.

It installs harness in each task's container, runs `harness run` there, and turns the session into a trajectory.
"""

import asyncio
import json
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

from harness_core import SQLiteStore, UnknownSession
from harness_plugin_harbor.trajectory import trajectory

FOLDER = "/installed-agent"
SESSION = "task"
SOURCE = ("pyproject.toml", "README.md", "LICENSE", "harness_core", "plugins", "contrib")
INSTALL = f"""
set -e
cd {FOLDER}
export PATH="$PATH:{FOLDER}/uv/bin" UV_PYTHON_INSTALL_DIR={FOLDER}/python
if ! command -v uv && ! python3 -m pip install --quiet --target uv uv; then
  curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={FOLDER}/uv/bin sh
fi
uv venv --quiet --no-project --python '>=3.11' env
uv pip install --quiet --compile-bytecode --python env ./source ./source/plugins/*
chmod -R a+rX {FOLDER}
"""
# The container is the sandbox and nobody is there to ask, so what holds an agent back on a person's machine is off.
FLAGS = [
    "--unattended",
    "--yes-to-all",
    *(f"--disable={name}" for name in ("workspace", "approvals", "sandbox", "rewind")),
]
KEY_VARIABLES = {
    "qwen": "DASHSCOPE_API_KEY",
    "kimi": "MOONSHOT_API_KEY",
    "glm": "ZAI_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
}
"""For the vendors whose key is not in VENDOR_API_KEY."""


class Agent(BaseInstalledAgent):  # type: ignore[misc]
    """`source` is the path of a clone, by default the current folder. `flags` are more flags for `harness run`."""

    capabilities = AgentCapabilities(atif=True)

    def __init__(self, *arguments: Any, source: str = ".", flags: str = "", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._source, self._flags = Path(source).expanduser().resolve(), shlex.split(flags)
        if not all((self._source / name).exists() for name in SOURCE):
            raise ValueError(f"{self._source} is no clone of harness. Run Harbor in one, or pass --ak source=PATH.")

    @staticmethod
    def name() -> str:
        """As Harbor's reports show it."""
        return "harness"

    def version(self) -> str:
        """That of the kernel."""
        return version("harness-core")

    async def install(self, environment: BaseEnvironment) -> None:
        """Copy the source in, and install it in an environment of its own, beside whatever Python the task has."""
        with tempfile.TemporaryDirectory() as folder:
            await asyncio.to_thread(self._copy_source, Path(folder))
            await environment.upload_dir(folder, f"{FOLDER}/source")
        if (await environment.exec(command="command -v uv || python3 -m pip --version", user="root")).return_code:
            await self.ensure_system_dependencies(environment, ("curl",))
        await self.exec_as_root(environment, INSTALL)

    def _copy_source(self, target: Path) -> None:
        for name in SOURCE:
            if (self._source / name).is_dir():
                shutil.copytree(
                    self._source / name, target / name, ignore=shutil.ignore_patterns("tests", "__pycache__", ".*")
                )
            else:
                shutil.copy(self._source / name, target)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """Do the task. A run that stops at a limit is still verified; one that fails is Harbor's to report."""
        if not self.model_name:
            raise ValueError("Name the model, as in: --model anthropic/MODEL")
        vendor, _, model = self.model_name.partition("/")
        variables = [
            KEY_VARIABLES.get(vendor, f"{vendor.upper()}_API_KEY"),
            f"{vendor.upper()}_BASE_URL",
            "HARNESS_API_KEY",
        ]
        env = {name: value for name in variables if (value := self._get_env(name))}
        logs = self.environment_logs_dir
        with tempfile.TemporaryDirectory() as folder:
            (task := Path(folder, "task.txt")).write_text(self.render_instruction(instruction), "utf-8")
            await environment.upload_file(task, f"{FOLDER}/task.txt")
        await self.exec_as_root(environment, f"chmod a+r {FOLDER}/task.txt")
        words = [f"{FOLDER}/env/bin/harness", "run", *FLAGS, "--session", SESSION, "--store", f"{logs}/sessions.db"]
        words += ["--model", f"{vendor}:{model}" if model else vendor, *self._flags]
        # The last steps let Harbor's own user read what was written, and take status 4, a limit, for an ending.
        command = f"{shlex.join(words)} < {FOLDER}/task.txt 2>&1 | tee {logs}/harness.txt; status=$?"
        command += f"; chmod -R a+rX {logs}; [ $status = 0 ] || [ $status = 4 ]"
        await self.exec_as_agent(environment, command, env=env | {"HARNESS_HOME": "/tmp/harness-home"})

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Write trajectory.json, and report the tokens and the cost. The log is there after a time-out too."""
        with ThreadPoolExecutor(1) as pool:  # Harbor calls this on its event loop.
            found = pool.submit(asyncio.run, self._trajectory()).result()
        if found:
            (self.logs_dir / "trajectory.json").write_text(json.dumps(found, indent=2))
            totals = found["final_metrics"]
            context.n_input_tokens, context.n_output_tokens = (
                totals["total_prompt_tokens"],
                totals["total_completion_tokens"],
            )
            context.n_cache_tokens, context.cost_usd = totals["total_cached_tokens"], totals.get("total_cost_usd")

    async def _trajectory(self) -> dict[str, Any] | None:
        if not (path := self.logs_dir / "sessions.db").is_file():
            return None
        async with aclosing(SQLiteStore(path)) as store:
            try:
                return await trajectory(store, SESSION)
            except UnknownSession:
                return None
