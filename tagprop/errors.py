"""Failures that are explained in one message, without a traceback."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

_MIN_SIMILARITY = 0.6
_PATTERN_EXPLANATIONS = {  # Keyed by a fragment of the regular expression that a value failed to match.
    "[0-9a-f]{64}": "it must be an image's SHA-256, which has 64 letters and digits, and may be cut off",
    "{16,}": "it must have 16 or more letters, digits or signs from `._~+/=-`",
    "[A-Za-z0-9_-]*": "it may only have letters, digits, `_` and `-`",
    "+:[": "it must name a module and a function, as in `my_descriptors:edges`",
}


class InputError(ValueError):
    """Input or settings that the user must mend. Trying again would not help. Commands exit with status 2.

    >>> from tagprop import Settings
    >>> Settings.load(neighbors=50)
    Traceback (most recent call last):
    tagprop.errors.InputError: Unknown setting 'neighbors'. Did you mean 'neighbours'?
    """


class RunError(RuntimeError):
    """A failure with a known cause outside the input, such as a cluster without workers."""


class DiskFullError(OSError):
    """There is no room, or no quota, for a file in the folder `filename`."""

    def __str__(self) -> str:
        return f"The disk that holds {self.filename} is full ({self.strerror}). Free some space on it."


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name that is not among `known`, with a suggestion if a known name is similar."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=_MIN_SIMILARITY)
    advice = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{advice}")


def in_plain_words(fault: Mapping[str, Any]) -> str:
    """Word one of pydantic's validation errors. Pydantic's own message may show a regular expression."""
    pattern = fault.get("ctx", {}).get("pattern", "")
    explanations = (text for fragment, text in _PATTERN_EXPLANATIONS.items() if fragment in pattern)
    return next(explanations, fault["msg"])


class DamagedError(RunError):
    """A file of the store is missing, or is not what was written."""

    @classmethod
    def of(cls, location: str) -> "DamagedError":
        advice = "Run `tagprop verify`, then `tagprop run` to rebuild it."
        return cls(f"{location} is missing or damaged. {advice}")
