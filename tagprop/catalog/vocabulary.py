"""The owner's vocabulary: which tags count, and the id of each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from tagprop.catalog.decisions.log_state import LogState, merged_away, renamed, renamed_levels
from tagprop.errors import InputError
from tagprop.settings import Remembered
from tagprop.sources.names.hierarchy import keyword_of
from tagprop.sources.names.spelling import spelling, tag_key
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.store.catalog.catalog import CatalogSummary
from tagprop.store.records import fingerprint


class Vocabulary:
    """The tags in use. `tag_lists` has each list of tags of the training images, with its number of images.

    Listed words stay however rare they are. So do the tags that were `accepted` on any image, or
    those decisions would drop out of sight.

    >>> vocabulary = Vocabulary([(["Sea", "sky"], 1), (["sea"], 2)], Remembered(min_count=2))
    >>> vocabulary.tags, vocabulary.ids_of(["SEA", "sky"])
    (['sea'], [0])
    """

    def __init__(
        self,
        tag_lists: Iterable[tuple[Sequence[str], int]],
        settings: Remembered,
        thesaurus: Thesaurus | None = None,
        accepted: Iterable[str] = (),
    ) -> None:
        self.thesaurus = thesaurus = thesaurus or Thesaurus()
        synonyms = [*thesaurus.synonyms.items(), *settings.synonyms.items(), *thesaurus.renamed.items()]
        self._synonyms = {tag_key(alias): spelling(tag) for alias, tag in synonyms}
        self._excluded = {tag_key(tag) for tag in settings.exclude_tags}.union(thesaurus.deleted)
        self._ancestors = thesaurus.ancestors if settings.learn_ancestors else {}
        self._resolve = cache(self._resolve_once)
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        image_counts: Counter[str] = Counter()
        for tags, n_images in tag_lists:
            resolved = [found for tag in self._with_ancestors(tags) if (found := self._resolve(tag))]
            for key in dict(resolved):
                image_counts[key] += n_images
            for key, spelt in resolved:
                spellings[key][spelt] += n_images
        listed = dict(filter(None, map(self._resolve, thesaurus.listed)))
        common = {key for key, count in image_counts.items() if count >= settings.min_count} | listed.keys()
        kept = dict(filter(None, map(self._resolve, accepted))) if common else {}
        for key, spelt in kept.items():
            spellings[key].setdefault(spelt, 0)
        in_use = common | kept.keys()
        numbered = [found[0] for found in map(self._resolve, thesaurus.order) if found]
        keys = [key for key in dict.fromkeys([*numbered, *sorted(in_use)]) if key in in_use]
        # Among equally common spellings, lower case wins.
        self.tags = [
            listed.get(key) or max(spellings[key].items(), key=lambda item: item[::-1])[0] for key in keys
        ]
        self.too_rare = len(image_counts.keys() - keys)
        self._ids = {key: tag_id for tag_id, key in enumerate(keys)}

    @classmethod
    def of_catalog(cls, summary: CatalogSummary, settings: Remembered, log_state: LogState) -> "Vocabulary":
        """A vocabulary that was learnt before, with the names that its tags have now.

        Tags that were merged since then have one name, which leads to the id of the tag that remained.
        """
        since, earlier = log_state.renames_since(summary.renames), summary.vocabulary
        names = [renamed(tag, since) for tag in earlier]
        parents = renamed_levels(summary.parents, since)
        thesaurus = Thesaurus(
            parents=parents, synonyms=summary.synonyms, renamed=log_state.aliases, deleted=log_state.deleted
        )
        vocabulary = cls([], settings, thesaurus)
        vocabulary.tags = names
        for tag_id in sorted(range(len(names)), key=lambda tag_id: bool(merged_away(earlier[tag_id], since))):
            vocabulary._ids.setdefault(tag_key(names[tag_id]), tag_id)
        return vocabulary

    @property
    def key(self) -> str:
        """A fingerprint of all that `ids_of` and `with_ancestors` follow from."""
        return fingerprint(self.tags, self._synonyms, sorted(self._excluded), self._ancestors)

    def add(self, tag: str) -> None:
        """Give a tag the next id, unless it has one or is excluded."""
        if (found := self._resolve(tag)) and found[0] not in self._ids:
            self._ids[found[0]] = len(self.tags)
            self.tags.append(found[1])

    def merged(self) -> dict[int, int]:
        """For the id of each tag that was merged since the run, that of the tag that it went into."""
        ids_now = {tag_id: self._ids[tag_key(tag)] for tag_id, tag in enumerate(self.tags)}
        return {tag_id: other for tag_id, other in ids_now.items() if other != tag_id}

    def spelt(self, tag: str) -> str | None:
        """The name that a tag has or would get, or None if the tag is excluded."""
        if not (found := self._resolve(tag)):
            return None
        return self.tags[self._ids[found[0]]] if found[0] in self._ids else found[1]

    def ending_in(self, leaf: str) -> list[str]:
        return self._by_leaf.get(tag_key(leaf), [])

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """The hierarchy above each tag that has one."""
        known = self.thesaurus.parents
        return {tag: known[tag_key(tag)] for tag in self.tags if tag_key(tag) in known}

    @property
    def listed(self) -> dict[str, str]:
        """The description of each tag that is a listed word, which may be empty."""
        entries = sorted(self.thesaurus.listed.items(), key=lambda entry: bool(entry[1]))
        return {self.tags[tag_id]: text for word, text in entries for tag_id in self.ids_of([word])}

    def decided(self, decided_labels: Iterable[tuple[str, bool]]) -> dict[int, bool]:
        """Whether each tag holds, by its id. Among synonyms, the last decision counts.

        To reject `Turkey` is to reject `Places|Turkey` and `Birds|Turkey`, which were once that one tag.
        """
        holds_by_id = {}
        for tag, holds in decided_labels:
            for name in [tag] if holds else [tag, *self.ending_in(tag)]:
                if (found := self._resolve(name)) and found[0] in self._ids:
                    holds_by_id[self._ids[found[0]]] = holds
        return holds_by_id

    def with_ancestors(self, tag_ids: Iterable[int]) -> list[int]:
        """The ids, and those of the tags above them where the setting `learn_ancestors` asks for that."""
        if not self._ancestors:
            return sorted(tag_ids)
        return self.ids_of(self._with_ancestors([self.tags[tag_id] for tag_id in tag_ids]))

    def ids_of(self, tags: Iterable[str]) -> list[int]:
        keys = {found[0] for tag in tags if (found := self._resolve(tag))}
        return sorted(self._ids[key] for key in keys if key in self._ids)

    def outside(self, tags: Iterable[str]) -> set[str]:
        """The tags that are not excluded, yet cannot be learnt."""
        return {found[1] for tag in tags if (found := self._resolve(tag)) and found[0] not in self._ids}

    @cached_property
    def _by_leaf(self) -> dict[str, list[str]]:
        by_leaf = defaultdict(list)
        for tag in self.parents:
            by_leaf[tag_key(keyword_of(tag, self.parents)[-1])].append(tag)
        return by_leaf

    def _with_ancestors(self, tags: Sequence[str]) -> Sequence[str]:
        if not self._ancestors:
            return tags
        keys = [found[0] for tag in tags if (found := self._resolve(tag))]
        return [*tags, *(ancestor for key in keys for ancestor in self._ancestors.get(key, ()))]

    def _resolve_once(self, tag: str) -> tuple[str, str] | None:
        """Follow a tag's synonyms to its key and spelling. An excluded or empty tag gives None."""
        passed = [tag_key(tag)]
        while passed[-1] in self._synonyms:
            tag = self._synonyms[passed[-1]]
            if tag_key(tag) == passed[-1]:
                break
            if tag_key(tag) in passed:
                raise InputError(f"The synonyms of {tag!r} lead round in a circle.")
            passed.append(tag_key(tag))
        return None if not passed[-1] or self._excluded.intersection(passed) else (passed[-1], spelling(tag))
