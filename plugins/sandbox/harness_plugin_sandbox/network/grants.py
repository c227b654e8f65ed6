"""The tool with which the model asks the user for a host that the sandbox has refused."""

import re
from dataclasses import dataclass
from typing import Any

from harness_core import Action, Call, Entry, Run, Tool, ToolError, Toolset


@dataclass
class HostsRefused(Entry):
    """A command has tried to reach hosts that the user could grant."""

    kind = "sandbox.hosts_refused"
    hosts: list[str]

    def summary(self) -> str:
        return f"The sandbox refused {', '.join(self.hosts)}"


@dataclass
class HostGranted(Entry):
    """The commands of a session and its children may reach a host: on ports 80 and 443, unless it names one."""

    kind = "sandbox.host_granted"
    host: str

    def summary(self) -> str:
        return f"The sandbox may reach {self.host}"


def granted_hosts(run: Run) -> set[str]:
    """Those of every branch, like other grants."""
    return {entry.host for entry in run.root.log.entries(HostGranted, every_branch=True)}


class AllowHost(Tool):
    """Its call is described as one on a URL, so the user's `domain:` rules and grants apply."""

    name = "allow_host"
    description = "Ask the user to let this session's sandboxed commands reach a host. Then run the command again."
    approval = True

    @property
    def parameters(self) -> dict[str, Any]:
        return {"type": "object", "properties": {"host": {"type": "string"}}, "required": ["host"]}

    def parse(self, arguments: dict[str, Any]) -> str:
        host = re.sub(r"^https?://|/$", "", str(arguments.get("host", "")).strip().lower())
        if not re.fullmatch(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]+\])(:\d{1,5})?", host):
            raise ToolError("Give one `host`, as in example.com or example.com:8443.")
        return re.sub(r"\.?(:80|:443)?$", "", host, count=1)

    async def describe(self, call: Call) -> Action:
        preview = (
            f"Sandboxed commands could send anything in the workspace to {call.parsed}, for the rest of the session."
        )
        return Action("network", url=f"https://{call.parsed}/", preview=preview)

    async def execute(self, call: Call) -> str:
        call.run.root.append(HostGranted(call.parsed))
        return f"Commands may now reach {call.parsed}, if its address is public."


class Grants(Toolset):
    """Offers the tool from the first refusal on."""

    def __init__(self) -> None:
        self._tools = [AllowHost()]

    async def tools(self, run: Run) -> list[AllowHost]:
        return self._tools if run.root.last(HostsRefused) and not run.harness.config.core.unattended else []
