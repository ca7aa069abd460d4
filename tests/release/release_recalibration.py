"""A comparison for stores with answers, whose probabilities today's code gives anew.

An answer now moves its tag's probabilities on all images, and checks move those of all tags. All that the
owner stored, and all that the model alone gives, must still be the same.
"""

import re
from typing import NamedTuple

from release_comparison import differences

_OF_A_LESSON = ("score", "vote", "inputs")  # A taught tag's are its probability.


class Recalibration(NamedTuple):
    moved: set  # The tags whose probabilities may differ.
    reordered: str = "$^"  # A pattern for the paths of lists that probabilities order, and may cut.
    taught: set = frozenset()
    derived: str = "$^"  # A pattern for the paths of other values that follow from probabilities.

    def differences(self, released, today):
        return differences(*self._comparable(released, today, "", None))

    def _comparable(self, released, today, path, tag):
        """Both answers, less what may differ. `tag` is that of the nearest enclosing entry."""
        if isinstance(released, list) and isinstance(today, list):
            if re.search(self.reordered, path) and released and isinstance(released[0], dict):
                released, today = _entries_of_both(released, today)
            if len(released) != len(today):
                return released, today
            pairs = [self._comparable(*pair, f"{path}/#", tag) for pair in zip(released, today, strict=True)]
            return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if not (isinstance(released, dict) and isinstance(today, dict)):
            return released, today
        tag, kept, current = released.get("tag", tag), {}, dict(today)
        for key, value in released.items():
            if key not in today:
                kept[key] = value
            elif not self._may_differ(path, key, tag):
                kept[key], current[key] = self._comparable(value, today[key], f"{path}/{key}", tag)
        return kept, current

    def _may_differ(self, path, key, tag):
        return (
            (key == "probability" and tag in self.moved)
            or (path.endswith("/proposed") and key in self.moved)
            or (key in _OF_A_LESSON and tag in self.taught)
            or (key == "rank" and bool(self.taught))
            or bool(re.search(self.derived, f"{path}/{key}"))
        )


def _entries_of_both(released, today):
    """Those of the same image and tag, side by side. With under half in common, the whole lists."""

    def identity(entry):
        return entry.get("path"), entry.get("tag")

    current = {identity(entry): entry for entry in today}
    common = [entry for entry in released if identity(entry) in current]
    if 2 * len(common) < len(released):
        return released, today
    return common, [current[identity(entry)] for entry in common]
