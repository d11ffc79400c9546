"""A contributor as an nfdump filter, and as a BGP Flowspec rule for a person to review."""

from contextlib import suppress
from ipaddress import ip_address, ip_network

from tmanom.causes.fields import SIDES, TCP_FLAGS
from tmanom.causes.options import Speaker
from tmanom.errors import InputError
from tmanom.events.contributor import Contributor, Match
from tmanom.events.event import Event
from tmanom.traffic.quantities import format_rate

_FLAG_NAMES = {"U": "urgent", "A": "ack", "P": "push", "R": "rst", "S": "syn", "F": "fin"}
_NOT_IN_FLOWSPEC = ("src_as", "dst_as", "in_if", "out_if")


def nfdump_filter(match: Match) -> str:
    """nfdump knows an interface only by its exporter's address and its number."""
    terms = [f"proto {match['proto']}"] if "proto" in match else []
    if flags := str(match.get("tcp_flags", "")):
        terms += [f"{'' if letter in flags else 'not '}flags {letter}" for letter in _tested(flags)]
    for side in SIDES:
        if address := match.get(f"{side}_addr"):
            terms.append(f"{side} {'net' if '/' in str(address) else 'ip'} {address}")
        terms += [
            f"{side} {part} {match[f'{side}_{part}']}"
            for part in ("as", "port")
            if f"{side}_{part}" in match
        ]
    ways = [way for way in ("in", "out") if isinstance(match.get(f"{way}_if"), int)]
    with suppress(ValueError):
        router = ip_address(str(match.get("exporter")).partition("%")[0])
        terms += [f"router ip {router}", *(f"{way} if {match[f'{way}_if']}" for way in ways)]
    if least := int(match.get("min_packet_bytes", 0)):
        terms.append(f"bpp > {least - 1}")
    if most := int(match.get("max_packet_bytes", 0)):
        terms.append(f"bpp < {most + 1}")
    return " and ".join(terms) or "any"


def flowspec_rules(event: Event, speaker: Speaker) -> str:
    if not event.contributors:
        reason = event.cause or "They are found in flow records alone."
        raise InputError(f"the event has no contributors, so there is no rule. {reason}")
    if event.direction != "up":
        raise InputError("the event is no rise, so there is no traffic to discard.")
    return "\n\n".join(_rule(contributor, speaker) for contributor in event.contributors)


def _rule(contributor: Contributor, speaker: Speaker) -> str:
    """Comments that say what it would cost, and the command that would discard its traffic."""
    match = contributor.match
    lines = [f"# {contributor.description}"]
    if not match.keys() & {"src_addr", "dst_addr"}:
        return f"{lines[0]}\n# No rule: without an address, it would discard this for everyone."
    lines.append(
        f"# Its filter also matches {format_rate(contributor.usual_bps)} of the usual traffic."
    )
    if absent := [key for key in _NOT_IN_FLOWSPEC if key in match]:
        lines.append(f"# Flowspec has no {' or '.join(absent)}, so the rule may match more.")
    return "\n".join([*lines, _exabgp(match) if speaker == "exabgp" else _gobgp(match)])


def _exabgp(match: Match) -> str:
    parts = _components(match)
    if flags := str(match.get("tcp_flags", "")):
        tests = (
            f"{'' if letter in flags else '!'}{_FLAG_NAMES[letter]}" for letter in _tested(flags)
        )
        parts["tcp-flags"] = f"[ {'&'.join(tests)} ]"
    if _is_ipv6(match) and "protocol" in parts:
        parts["next-header"] = parts.pop("protocol")
    terms = " ".join(f"{name} {value};" for name, value in parts.items())
    return f"announce flow route {{ match {{ {terms} }} then {{ discard; }} }}"


def _gobgp(match: Match) -> str:
    parts = _components(match)
    if flags := str(match.get("tcp_flags", "")):
        tests = (f"{'' if letter in flags else '!'}{letter}" for letter in _tested(flags))
        parts["tcp-flags"] = " &".join(tests)
    terms = " ".join(
        f"{name} {value}" if name not in ("tcp-flags", "packet-length") else f"{name} '{value}'"
        for name, value in parts.items()
    )
    family = "ipv6" if _is_ipv6(match) else "ipv4"
    return f"gobgp global rib -a {family}-flowspec add match {terms} then discard"


def _components(match: Match) -> dict[str, str]:
    """Those that both programs spell alike."""
    parts = {}
    for side, word in (("dst", "destination"), ("src", "source")):
        if address := match.get(f"{side}_addr"):
            parts[word] = str(ip_network(address))
    if "proto" in match:
        parts["protocol"] = str(match["proto"])
    for side, word in (("dst", "destination"), ("src", "source")):
        if f"{side}_port" in match:
            parts[f"{word}-port"] = f"={match[f'{side}_port']}"
    if "max_packet_bytes" in match:
        parts["packet-length"] = f">={match['min_packet_bytes']}&<={match['max_packet_bytes']}"
    return parts


def _tested(flags: str) -> list[str]:
    """All flags, of which those that must be set come first."""
    return sorted(TCP_FLAGS, key=lambda letter: letter not in flags)


def _is_ipv6(match: Match) -> bool:
    return ":" in str(match.get("dst_addr") or match["src_addr"])
