"""What a name means in a search: a tag, and all that lies below it in the owner's hierarchy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tagprop.sources.names.hierarchy import SEPARATOR, keys_of, keyword_of


class Branch(NamedTuple):
    name: str
    tag_ids: list[int]
    own_id: int | None  # The tag of that very name, where there is one.


class Branches:
    def __init__(self, vocabulary: Sequence[str], parents: Mapping[str, Sequence[str]]) -> None:
        self._vocabulary = vocabulary
        self._paths = [
            [level for part in keyword_of(tag, parents) for level in part.split(SEPARATOR)]
            for tag in vocabulary
        ]
        self._by_level: dict[str, list[int]] = defaultdict(list)
        for tag_id, path in enumerate(self._paths):
            for key in set(keys_of(path)):
                self._by_level[key].append(tag_id)

    def named(self, name: str, own_id: int | None) -> Branch | None:
        """`name` is a level, or several in a row as in `Birds|Heron`. `own_id` is its tag id, if any."""
        if own_id is not None:
            name = self._vocabulary[own_id]
        keys, tag_ids = keys_of(name.split(SEPARATOR)), set() if own_id is None else {own_id}
        for tag_id in self._by_level.get(keys[-1], ()):
            path = self._paths[tag_id]
            for first in range(len(path)):
                if keys_of(levels := path[first : first + len(keys)]) == keys:
                    tag_ids.add(tag_id)
                    name = SEPARATOR.join(levels) if own_id is None else name
        return Branch(name, sorted(tag_ids), own_id) if tag_ids else None
