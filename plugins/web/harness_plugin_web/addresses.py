"""Which addresses may be connected to. A client connects to what `AddressChecker.addresses` gives, never to a name."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from harness_core import ToolError, UsageError

__all__ = [
    "Address",
    "AddressChecker",
    "Allowance",
    "Blocked",
    "host_and_port",
    "known_addresses",
    "place_of",
    "system_resolver",
]

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[str]]]
HostCheck = Callable[[str, int], Awaitable[None]]

GLOBAL_UNICAST, NAT64 = IPv6Network("2000::/3"), IPv6Network("64:ff9b::/96")
# `is_global` passes these: protocol assignments (before Python 3.11.10), and Azure's platform endpoint.
NOT_PUBLIC = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


class Blocked(ToolError):
    """A place that may not be connected to: by default, because it is private."""

    def __init__(self, host: str, port: int, message: str = "") -> None:
        self.host, self.port, self.place = host, port, host_and_port(host, port)
        private = f"{self.place} is on a private network, or leads to one. The user can allow it in web.allow_hosts."
        super().__init__(message or private)


def host_and_port(host: str, port: int) -> str:
    """The two as a URL has them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_public(address: Address) -> bool:
    """Whether it lies on the internet, also by way of an IPv4 address inside an IPv6 one."""
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and not any(address in n for n in NOT_PUBLIC)
    inner = IPv4Address(address.packed[-4:]) if address in NAT64 else address.ipv4_mapped or address.sixtofour
    return is_public(inner) if inner else address in GLOBAL_UNICAST and address.is_global


def literal(host: str) -> Address | None:
    """The address that a host spells out, in any form that resolvers take: 127.1, 0x7f000001, ::1."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))
    return None


def place_of(url: str) -> tuple[str, int]:
    """The host and the port of a URL."""
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


async def system_resolver(host: str) -> list[str]:
    """The addresses that this machine finds for a name."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


@dataclass
class Allowance:
    """A name, a pattern of names or a range of addresses that the user allows, on one port or on all."""

    hosts: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, text: str, setting: str = "web.allow_hosts") -> "Allowance":
        """Read one entry of a setting."""
        with_port = re.fullmatch(r"(\[.+\]|[^:]+):(\d+)", text)
        host, port = (with_port[1], int(with_port[2])) if with_port else (text, None)
        with suppress(ValueError):
            return cls(ip_network(host.strip("[]"), strict=False), port)
        if re.fullmatch(r"\*|(\*\.)?[\w.-]+", host):
            with suppress(UnicodeError):
                return cls(host.rstrip(".").encode("idna").decode().lower(), port)
        raise UsageError(f"{setting} has {text!r}. Write a host, as in localhost:3000, *.corp or 10.0.0.0/8.")

    def covers(self, host: str, address: Address | None, port: int) -> bool:
        """Whether it allows a connection. Without an address, only a name can."""
        if self.port not in (None, port):
            return False
        return fnmatchcase(host, self.hosts) if isinstance(self.hosts, str) else bool(address and address in self.hosts)


class AddressChecker:
    """Lets through public addresses, and the private hosts that the user allows."""

    def __init__(
        self,
        allow_hosts: Sequence[str] = (),
        resolve: Resolver = system_resolver,
        is_public: Callable[[Address], bool] = is_public,
    ) -> None:
        self._allowances = [Allowance.parse(text.strip()) for text in allow_hosts]
        self.resolve, self.is_public = resolve, is_public
        self._check_host: HostCheck | None = None

    def public_only(self) -> "AddressChecker":
        """A guard like this one, without the user's own hosts."""
        guard = copy(self)
        guard._allowances = []
        return guard

    def also_checking(self, check_host: HostCheck) -> "AddressChecker":
        """A guard like this one, which first awaits a function that may raise `Blocked`."""
        guard = copy(self)
        guard._check_host = check_host
        return guard

    def _check(self, host: str, port: int, addresses: Sequence[Address]) -> None:
        name = host.rstrip(".").lower()
        for address in addresses:
            if not (self.is_public(address) or any(each.covers(name, address, port) for each in self._allowances)):
                raise Blocked(host, port)

    def check_offline(self, host: str, port: int) -> None:
        """Refuse what can be told without DNS. Before approval even a look-up could carry data out."""
        if known := known_addresses(host):
            self._check(host, port, known[:1])

    async def addresses(self, host: str, port: int) -> list[Address]:
        """Where to connect. One private address among a name's answers refuses them all."""
        if self._check_host:
            await self._check_host(host, port)
        if known := known_addresses(host):
            self._check(host, port, known[:1])
            return known
        try:
            found = [ip_address(text) for text in dict.fromkeys(await self.resolve(host))]
        except (OSError, UnicodeError) as error:
            raise ToolError(f"The host {host} was not found ({error}).") from error
        if not found:
            raise ToolError(f"The host {host} has no address.")
        self._check(host, port, found)
        return found


def known_addresses(host: str) -> list[Address]:
    """The addresses of a host that needs no look-up. Names under `localhost` are this machine by definition."""
    if f".{host}".rstrip(".").lower().endswith(".localhost"):
        return [IPv4Address("127.0.0.1"), IPv6Address("::1")]
    return [address] if (address := literal(host)) is not None else []
