"""One session's way out of the sandbox."""

from collections.abc import Sequence

from harness_core import Run
from harness_plugin_sandbox.network.allow_list import WEB_PORTS, AllowList, NotAllowed
from harness_plugin_sandbox.network.grants import HostsRefused, granted_hosts
from harness_plugin_web.addresses import Address
from harness_plugin_web.proxy import GuardedProxy, Upstream

__all__ = ["NOT_PROXIED", "Gateway", "proxy_variables"]

NOT_PROXIED = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
SHOWN_HOSTS = 8


class Gateway:
    """A proxy that follows the allow-list and the session's grants, and remembers what it has refused."""

    def __init__(self, allowed: AllowList) -> None:
        self.allowed, self.proxy = allowed, GuardedProxy(self._route)
        self._granted: set[str] = set()

    async def _route(self, host: str, port: int) -> Sequence[Address] | Upstream:
        return await self.allowed.route(self._granted, host, port)

    def follow(self, run: Run) -> None:
        """Take over the grants in the session's log. They hold at once, for running jobs too."""
        self._granted = granted_hosts(run)

    def refusals(self, run: Run) -> list[str]:
        """Notes for the model on the hosts that were refused or out of reach since the last call."""
        refused, self.proxy.refused = list(self.proxy.refused.values()), {}
        private = [each.place for each in refused if not isinstance(each, NotAllowed)][:SHOWN_HOSTS]
        grantable = [each for each in refused if isinstance(each, NotAllowed)]
        hosts = [*{each.host if each.port in WEB_PORTS else each.place: None for each in grantable}][:SHOWN_HOSTS]
        notes = []
        if hosts:
            run.root.append(HostsRefused(hosts))
            flags = f"--allow-host {hosts[0]}, or --allow-packages for package indexes"
            if run.harness.config.core.unattended or not run.harness.plugins.get("sandbox"):
                advice = f"Do without, and say in your answer that it needs {flags}."
            else:
                advice = f"If the task needs it, ask with allow_host. The user can also start with {flags}."
            notes.append(f"The sandbox refused to connect to {', '.join(hosts)}. {advice}")
        if private:
            notes.append(
                f"The sandbox refused to connect to {', '.join(private)}, on a private network. "
                f"Only the user can allow that, with --allow-host {private[0]}."
            )
        failed, self.proxy.failed = list(self.proxy.failed.values()), {}
        return notes + [f"The sandbox allowed a connection, which failed outside it: {why}" for why in failed[:2]]


def proxy_variables(url: str) -> dict[str, str]:
    """What makes programs use a proxy for everything but localhost."""
    variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url)
    variables["no_proxy"] = ",".join(NOT_PROXIED)
    return variables | {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}
