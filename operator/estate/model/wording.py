"""Phrases that messages share."""

from collections.abc import Sequence


def listing(things: Sequence[object], most: int = 10, separator: str = ", ") -> str:
    more = f" and {len(things) - most} more" if len(things) > most else ""
    return separator.join(map(str, things[:most])) + more
