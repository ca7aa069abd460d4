"""Telling a name from an ordinary word. `Turkey` and `Reading` are places, but more often something else."""

import gzip
from functools import cache
from importlib import resources

# The dictionary has these in lower case too, but as tags they nearly always mean the place or the camera.
_MOSTLY_NAMES = {"china", "japan", "chile", "wales", "morocco", "cologne", "shanghai", "canon", "pixel"}


def is_common(name: str) -> bool:
    """Whether a `folded` name has only ordinary English words.

    >>> [is_common(name) for name in ("reading", "red deer", "hamburg", "new york")]
    [True, True, False, False]
    """
    return _words().issuperset(name.split())


@cache
def _words() -> frozenset[str]:
    text = gzip.decompress((resources.files(__package__) / "common_words.txt.gz").read_bytes()).decode()
    return frozenset(line for line in text.splitlines() if not line.startswith("#")) - _MOSTLY_NAMES
