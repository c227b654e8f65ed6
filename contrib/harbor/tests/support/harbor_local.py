"""An environment for Harbor that needs no image: a bubblewrap sandbox that borrows the programs of the host."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

BORROWED = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", sys.base_prefix]


class Local(BaseEnvironment):
    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    def _on_host(self, path):
        return self._root / str(path).lstrip("/")

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        for folder in ("app", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            self._on_host(folder).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self._root)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._on_host(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._on_host(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._on_host(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._on_host(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        mounts = [word for path in BORROWED for word in ("--ro-bind-try", path, path)]
        mounts += ["--bind", os.environ["UV_CACHE_DIR"], "/uv-cache", "--dev", "/dev", "--proc", "/proc"]
        variables = {name: value for name, value in os.environ.items() if name.startswith(("SSL_", "PIP_", "UV_"))}
        variables |= {"PATH": f"{sys.base_prefix}/bin:/usr/bin:/bin", "HOME": "/tmp", "UV_CACHE_DIR": "/uv-cache"}
        process = await asyncio.create_subprocess_exec(
            *[
                "bwrap",
                "--bind",
                self._root,
                "/",
                *mounts,
                "--unshare-pid",
                "--chdir",
                cwd or "/app",
                "bash",
                "-c",
                command,
            ],
            env=variables | (self._merge_env(env) or {}),
            stdin=-3,
            stdout=-1,
            stderr=-1,
        )
        out, err = await process.communicate()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
