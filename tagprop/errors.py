"""Failures that are explained in one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input or settings that the user must mend. Trying again would not help."""


class RunError(RuntimeError):
    """A failure with a known cause outside the input, such as a cluster without workers."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, suggesting the nearest that does."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0)
    advice = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{advice}")


class DamagedError(RunError):
    """A file of the store is missing, or is not what was written."""

    @classmethod
    def of(cls, location: str) -> "DamagedError":
        return cls(
            f"{location} is missing or damaged. Run `tagprop verify`, then `tagprop run` to rebuild it."
        )
