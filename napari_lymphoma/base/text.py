"""Numbers and lists in sentences."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """As in "1 tile" and "3 tiles", for a noun whose plural only adds an s."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def was_or_were(count: int) -> str:
    return "was" if count == 1 else "were"


def some(names: Sequence[str], most: int = 3) -> str:
    """As in "a, b, c and 4 more"."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
