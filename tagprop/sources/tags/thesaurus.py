"""What the owner's hierarchy, list of words and renames say of the tags themselves, and not of any image."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tagprop.sources.names.hierarchy import Hierarchy
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.word_list import ListedWord


@dataclass(frozen=True)
class Thesaurus:
    parents: dict[str, list[str]] = field(default_factory=dict)  # By a tag's key: the levels above it.
    ancestors: dict[str, list[str]] = field(default_factory=dict)  # By its key: those levels' own tags.
    listed: dict[str, str] = field(default_factory=dict)  # Each listed word, with any description.
    synonyms: dict[str, str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)  # By the key of an earlier name: the one now.
    order: list[str] = field(default_factory=list)  # Tags that have had numbers, which others come after.
    has_everyday_words: bool = False  # Whether `listed` holds the built-in list.

    @classmethod
    def of(cls, hierarchy: Hierarchy, words: Sequence[ListedWord], tags: Iterable[str]) -> "Thesaurus":
        """A synonym that is itself listed, or that two words share, stands for neither."""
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
