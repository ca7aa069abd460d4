"""From keywords, which are paths through the owner's hierarchy, to the names of their tags."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from tagprop.sources.names.spelling import tag_key

SEPARATOR = "|"


def keys_of(keyword: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(tag_key, keyword))


def fullest_forms(forms: Sequence[Sequence[str]]) -> list[int]:
    """For each keyword of one leaf, the position of the longest that it is a shorter form of, or its own.

    A shorter form leaves out some levels. Of equally long keywords the first counts. A keyword is compared
    only with the longer ones that have its rarest level, so thousands of branches take about linear time.
    """
    all_keys = list(map(keys_of, forms))
    fullest: dict[tuple[str, ...], int] = {}
    longer: dict[str, list[int]] = defaultdict(list)  # By level: the branches that have it.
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
    """A tag's path, given the parents of each tag that has some."""
    above = parents.get(tag, [])
    return [*above, tag.removeprefix(SEPARATOR.join([*above, ""]))]


class Hierarchy:
    """A tag is named by its leaf. Where several branches end in one leaf, each takes its whole path."""

    def __init__(self, keywords: Counter[tuple[str, ...]], known_tags: Iterable[str] = ()) -> None:
        """A path among `known_tags` stays the name of its tag, as decisions may have been made on it."""
        by_leaf, known = defaultdict(list), set(map(tag_key, known_tags))
        for keyword, _ in keywords.most_common():
            if len(keyword) > 1:
                by_leaf[tag_key(keyword[-1])].append(keyword)
        self._names: dict[tuple[str, ...], str] = {}
        self.parents: dict[str, list[str]] = {}  # By the tag's key.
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
        """The tags above one. A leaf that several branches share is on none of them by itself."""
        above = self.parents.get(tag_key(tag)) or tag.split(SEPARATOR)[:-1]
        return [self.tag_of(above[:depth]) for depth in range(1, len(above) + 1)]
