"""Numbers and lists in sentences."""

from collections.abc import Mapping, Sequence


def counted(count: int, noun: str) -> str:
    """As in "1 tile" and "3 tiles", for a noun whose plural only adds an s."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def was_or_were(count: int) -> str:
    return "was" if count == 1 else "were"


def some(names: Sequence[str], most: int = 3) -> str:
    """As in "a, b, c and 4 more"."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def titled_lists(lists: Mapping[str, Sequence[str]]) -> list[str]:
    """A sentence for each list that is not empty: its title, its length and its first few."""
    return [f"{title} ({len(names)}): {some(names, 5)}." for title, names in lists.items() if names]
