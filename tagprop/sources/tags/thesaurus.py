"""What is known about the tags themselves: from the owner's hierarchy, list of words and renames."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tagprop.sources.names.hierarchy import Hierarchy
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.word_list import ListedWord


@dataclass(frozen=True)
class Thesaurus:
    parents: dict[str, list[str]] = field(default_factory=dict)  # By a tag's key: the levels above it.
    ancestors: dict[str, list[str]] = field(default_factory=dict)  # By a tag's key: the tags above it.
    listed: dict[str, str] = field(default_factory=dict)  # Each listed word, with any description.
    synonyms: dict[str, str] = field(default_factory=dict)  # By a synonym's key: the tag that it stands for.
    renamed: dict[str, str] = field(default_factory=dict)  # By the key of an earlier name: the one now.
    deleted: dict[str, str] = field(default_factory=dict)  # By key: the tags that the owner has deleted.
    order: list[str] = field(default_factory=list)  # Tags that have ids already. New tags come after them.
    has_everyday_words: bool = False  # Whether `listed` holds the built-in list.

    @classmethod
    def of(cls, hierarchy: Hierarchy, words: Sequence[ListedWord], tags: Iterable[str]) -> "Thesaurus":
        """Build a thesaurus for `tags`. A synonym that is itself listed, or is ambiguous, is ignored."""
        listed: dict[str, str] = {}
        spelt: dict[str, str] = {}
        meanings = defaultdict(set)
        for word in words:
            tag = spelt.setdefault(tag_key(hierarchy.tag_of(word.keyword)), hierarchy.tag_of(word.keyword))
            listed[tag] = listed.get(tag) or word.description
            for synonym in word.synonyms:
                meanings[tag_key(synonym)].add(tag)
        synonyms = {
            key: found.pop() for key, found in meanings.items() if len(found) == 1 and key not in spelt
        }
        ancestors = {tag_key(tag): above for tag in tags if (above := hierarchy.ancestors(tag))}
        return cls(hierarchy.parents, ancestors, listed, synonyms)


def described(listed: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Join two lists of words. A later description replaces an earlier one, unless it is empty."""
    return {word: later.get(word) or listed.get(word, "") for word in (*listed, *later)}
