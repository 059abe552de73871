"""Which addresses a source may be fetched from. Pure: `Context.resolve` applies it to every connection."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

TYPES = ("git", "oci", "http", "helm", "artifact")
OPERATOR_ADVICE = "to let Estates outside the operator's namespace reach it, run the operator with"

# Clouds hand out the node's credentials here, outside the link-local ranges.
_METADATA = frozenset(
    map(ip_address, ("fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200", "168.63.129.16"))
)
_CARRY_IPV4 = tuple(map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")))
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # Python before 3.11.10 takes most of it for global


class Zone(Enum):
    PUBLIC = auto()
    PRIVATE = auto()  # loopback too
    FORBIDDEN = auto()


def zone(address: str) -> Zone:
    ip = _unwrapped(ip_address(address.partition("%")[0]))
    if ip.is_link_local or ip.is_multicast or ip in _METADATA:
        return Zone.FORBIDDEN
    site_local = isinstance(ip, IPv6Address) and ip.is_site_local
    if not ip.is_global or ip.is_reserved or site_local or ip in _PROTOCOL_ASSIGNMENTS:
        return Zone.PRIVATE
    return Zone.PUBLIC


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(ip, IPv4Address):
        return ip
    if any(ip in network for network in _CARRY_IPV4):
        return IPv4Address(ip.packed[-4:])
    return ip.sixtofour or ip


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


@dataclass(frozen=True, slots=True)
class AllowRule:
    """Lets every Estate reach the private addresses of the hosts that it matches."""

    type: str | None
    host: str

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, equals, host = text.strip().lower().rpartition("=")
        if equals and kind not in TYPES:
            raise ValueError(f"{kind!r} is not a type of source; use one of {', '.join(TYPES)}")
        host = host.removeprefix("[").removesuffix("]").removesuffix(".")
        ipv6 = host.count(":") > 1 and re.fullmatch(r"[0-9a-f:*?]+", host)
        if not ipv6 and not re.fullmatch(r"[a-z0-9._*?-]+", host):
            raise ValueError(
                "expected [TYPE=]HOST_GLOB, such as git=*.example.com: a host alone, with no scheme, port or path"
            )
        return cls(kind or None, host)

    def matches(self, kind: str, host: str) -> bool:
        host = host.lower().removesuffix(".")
        if re.fullmatch(r"[0-9.*?]+", self.host) and re.search("[0-9]", self.host) and not is_address(host):
            return False  # anyone can register a name that "10.*" would match
        return self.type in (None, kind) and fnmatchcase(host, self.host)


def refusal(
    kind: str, host: str, address: str, trusted: bool, allowed: Sequence[AllowRule], advice: str = OPERATOR_ADVICE
) -> str | None:
    """Why a source of this type may not connect to `address`, which `host` resolved to. None if it may."""
    match zone(address):
        case Zone.FORBIDDEN:
            return f"{host} is a link-local, multicast or cloud metadata address, which no source may use"
        case Zone.PRIVATE if not trusted and not any(rule.matches(kind, host) for rule in allowed):
            flag = f"--allow-source {kind}={host.removesuffix('.')}"
            return f"{host} is a private or loopback address; {advice} {flag}"
    return None
