"""Naming tags after hierarchical keywords. A keyword is a list of levels, whose last is its leaf."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from tagprop.sources.names.spelling import tag_key

SEPARATOR = "|"


def keys_of(keyword: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(tag_key, keyword))


def path_key(levels: Iterable[str]) -> str:
    """A key for a whole keyword that is the same in every field, even if a tool splits `AC/DC` in two."""
    return tag_key("|".join(levels).replace("/", "|"))


def fullest_forms(forms: Sequence[Sequence[str]]) -> list[int]:
    """For keywords with the same leaf, give the index of the longest one that each abbreviates.

    An abbreviation leaves out levels. Of equally long keywords the first wins. A keyword is compared only
    with longer ones that have its rarest level, so thousands of branches take about linear time.

    >>> fullest_forms([["Paris"], ["France", "Paris"], ["People", "Paris"]])
    [1, 1, 2]
    """
    all_keys = list(map(keys_of, forms))
    fullest: dict[tuple[str, ...], int] = {}
    longer: dict[str, list[int]] = defaultdict(list)  # For each level, the indices of the branches with it.
    by_length = sorted(range(len(forms)), key=lambda position: -len(all_keys[position]))
    for _, positions in groupby(by_length, key=lambda position: len(all_keys[position])):
        branches = []
        for position in positions:
            if (keys := all_keys[position]) not in fullest:
                candidates = min((longer[key] for key in keys), key=len)
                fuller = (other for other in candidates if _is_subsequence(keys, all_keys[other]))
                fullest[keys] = next(fuller, position)
                if fullest[keys] == position:
                    branches.append(position)
        for position in branches:
            for key in set(all_keys[position]):
                longer[key].append(position)
    return [fullest[keys] for keys in all_keys]


def _is_subsequence(keys: Sequence[str], other_keys: Sequence[str]) -> bool:
    remaining = iter(other_keys)
    return all(key in remaining for key in keys)


def keyword_of(tag: str, parents: Mapping[str, Sequence[str]]) -> list[str]:
    """The keyword (list of levels) of a tag. `parents` maps tags to the levels above them."""
    above = parents.get(tag, [])
    return [*above, tag.removeprefix(SEPARATOR.join([*above, ""]))]


class Hierarchy:
    """Names each keyword's tag: by its leaf, or by its whole path if several branches end in that leaf."""

    def __init__(self, keywords: Counter[tuple[str, ...]], known_tags: Iterable[str] = ()) -> None:
        """`keywords` counts each keyword's uses. Paths in `known_tags` stay names: decisions may use them."""
        by_leaf, known = defaultdict(list), set(map(tag_key, known_tags))
        for keyword, _ in keywords.most_common():
            if len(keyword) > 1:
                by_leaf[tag_key(keyword[-1])].append(keyword)
        self._names: dict[tuple[str, ...], str] = {}
        self.parents: dict[str, list[str]] = {}  # The levels above each tag, by its `tag_key`.
        for leaf, forms in by_leaf.items():
            branches = [forms[position] for position in fullest_forms(forms)]
            if len(set(branches)) > 1 or tag_key(SEPARATOR.join(branches[0])) in known:
                for form, branch in zip(forms, branches, strict=True):
                    self._names[keys_of(form)] = SEPARATOR.join(branch)
                    self.parents[tag_key(SEPARATOR.join(branch))] = list(branch[:-1])
            else:
                self.parents[leaf] = list(forms[0][:-1])

    def tag_of(self, keyword: Sequence[str]) -> str:
        return self._names.get(keys_of(keyword), keyword[-1]) if self._names else keyword[-1]

    def ancestors(self, tag: str) -> list[str]:
        """The tags above a tag, from the root down. A bare leaf that several branches share has none."""
        above = self.parents.get(tag_key(tag)) or tag.split(SEPARATOR)[:-1]
        return [self.tag_of(above[:depth]) for depth in range(1, len(above) + 1)]
