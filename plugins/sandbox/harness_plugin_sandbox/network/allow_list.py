"""Which hosts a sandboxed command may reach, and at which addresses."""

import re
from collections.abc import Collection, Sequence
from ipaddress import IPv4Address
from urllib.request import getproxies_environment, proxy_bypass

from harness_plugin_web.addresses import (
    Address,
    AddressChecker,
    Allowance,
    Blocked,
    host_and_port,
    known_addresses,
    system_resolver,
)
from harness_plugin_web.proxy import Upstream

WEB_PORTS = (80, 443)
_HOST = re.compile(r"[a-z0-9_.-]{1,253}|[0-9a-f:.]{2,45}")


class NotAllowed(Blocked):
    """A host that is not on the list. Unlike a private address, the user can grant it with an approval."""

    def __init__(self, host: str, port: int) -> None:
        super().__init__(host, port, f"The sandbox does not allow {host_and_port(host, port)}.")


class AllowList:
    """The hosts in the settings, and the package indexes.

    A host that the user has named in full may be private. One that only a wildcard or an approval covers must be
    public, or lie in an allowed range, because a stranger may decide what its name resolves to.
    """

    def __init__(self, hosts: Sequence[str]) -> None:
        self.hosts = list(dict.fromkeys(host.strip() for host in hosts))
        self._allowances = [Allowance.parse(text, "sandbox.allow_hosts") for text in self.hosts]
        self._exact = [Allowance.parse(text) for text in self.hosts if "*" not in text]
        self.checker = AddressChecker([text for text in self.hosts if "*" not in text], system_resolver)

    def local_ports(self) -> dict[tuple[str, int], str]:
        """This machine's own services that are allowed, by address and port, each with the name that allows it."""
        found = {}
        for allowance in self._exact:
            hosts = allowance.hosts
            name = hosts if isinstance(hosts, str) else str(hosts[0]) if hosts.num_addresses == 1 else ""
            for address in known_addresses(name)[:1] if name else ():
                if allowance.port and isinstance(address, IPv4Address) and address.is_loopback:
                    found[str(address), allowance.port] = name
        return found

    async def route(self, granted: Collection[str], host: str, port: int) -> Sequence[Address] | Upstream:
        """Where to connect. A name that is not allowed is never looked up: that alone could carry data out."""
        host = host.rstrip(".").lower()
        if not _HOST.fullmatch(host):
            raise ValueError("That is no host name.")
        known = known_addresses(host)
        address = known[0] if known else None
        is_granted = host_and_port(host, port) in granted or (port in WEB_PORTS and host in granted)
        if not is_granted and not any(each.covers(host, address, port) for each in self._allowances):
            if address and not self.checker.is_public(address):
                raise _private(host, port)
            raise NotAllowed(host, port)
        upstream = None if address and address.is_loopback else _upstream(host, port)
        if upstream and any(each.covers(host, address, port) for each in self._exact):
            return upstream  # Behind a company's proxy, this machine may be unable to resolve the name.
        try:
            addresses = await self.checker.addresses(host, port)
        except Blocked as refusal:
            raise _private(host, port) from refusal
        if not known and any(each.is_link_local for each in addresses):  # Where clouds hand out their credentials.
            raise _private(host, port)
        return upstream or addresses


def _private(host: str, port: int) -> Blocked:
    return Blocked(host, port, f"The sandbox does not allow {host_and_port(host, port)}, which is a private address.")


def _upstream(host: str, port: int) -> Upstream | None:
    """The proxy that this machine's own programs would use."""
    proxies = getproxies_environment()
    url = proxies.get("http" if port == 80 else "https") or proxies.get("all")
    return Upstream(url) if url and not proxy_bypass(host_and_port(host, port)) else None
