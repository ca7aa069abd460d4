"""The owner's vocabulary: which tags count, and the id of each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from tagprop.collection.hierarchy import keyword_of
from tagprop.collection.spelling import spelling, tag_key
from tagprop.collection.thesaurus import Thesaurus
from tagprop.errors import InputError
from tagprop.settings import Remembered
from tagprop.store.artifacts.catalog import CatalogSummary


class Vocabulary:
    """The tags in use, learnt from those of the training images, one sequence for each.

    Listed words stay however rare they are. So do tags that were `decided` on, or their decisions would drop
    out of sight.
    """

    def __init__(
        self,
        tag_lists: Iterable[Sequence[str]],
        settings: Remembered,
        thesaurus: Thesaurus | None = None,
        decided: Iterable[str] = (),
    ) -> None:
        self.thesaurus = thesaurus = thesaurus or Thesaurus()
        synonyms = [*thesaurus.synonyms.items(), *settings.synonyms.items()]
        self._synonyms = {tag_key(alias): spelling(tag) for alias, tag in synonyms}
        self._excluded = {tag_key(tag) for tag in settings.exclude_tags}
        self._ancestors = thesaurus.ancestors if settings.learn_ancestors else {}
        self._resolve = cache(self._resolve_once)
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        images: Counter[str] = Counter()
        for tags in tag_lists:
            resolved = [found for tag in self._with_ancestors(tags) if (found := self._resolve(tag))]
            images.update({key for key, _ in resolved})
            for key, spelt in resolved:
                spellings[key][spelt] += 1
        listed = dict(filter(None, map(self._resolve, thesaurus.listed)))
        common = {key for key, n_images in images.items() if n_images >= settings.min_count} | listed.keys()
        kept = dict(filter(None, map(self._resolve, decided))) if common else {}
        for key, spelt in kept.items():
            spellings[key].setdefault(spelt, 0)
        keys = sorted(common | kept.keys())
        # Among equally common spellings, lower case wins.
        self.tags = [
            listed.get(key) or max(spellings[key].items(), key=lambda item: item[::-1])[0] for key in keys
        ]
        self.too_rare = len(images.keys() - keys)
        self._ids = {key: tag_id for tag_id, key in enumerate(keys)}

    @classmethod
    def of_catalog(cls, summary: CatalogSummary, settings: Remembered) -> "Vocabulary":
        """A vocabulary that was learnt before."""
        parents = {tag_key(tag): above for tag, above in summary.parents.items()}
        vocabulary = cls([], settings, Thesaurus(parents=parents, synonyms=summary.synonyms))
        vocabulary.tags = list(summary.vocabulary)
        vocabulary._ids = {tag_key(tag): tag_id for tag_id, tag in enumerate(vocabulary.tags)}
        return vocabulary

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

    def decided(self, verdicts: Iterable[tuple[str, bool]]) -> dict[int, bool]:
        """Whether each tag holds, by its id. Among synonyms, the last verdict counts.

        To reject `Turkey` is to reject `Places|Turkey` and `Birds|Turkey`, which were once that one tag.
        """
        return {
            tag_id: holds
            for tag, holds in verdicts
            for tag_id in self.ids_of([tag, *([] if holds else self._by_leaf.get(tag_key(tag), []))])
        }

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
        passed = [tag_key(tag)]
        while passed[-1] in self._synonyms:
            tag = self._synonyms[passed[-1]]
            if tag_key(tag) == passed[-1]:
                break
            if tag_key(tag) in passed:
                raise InputError(f"The synonyms of {tag!r} lead round in a circle.")
            passed.append(tag_key(tag))
        return None if not passed[-1] or self._excluded.intersection(passed) else (passed[-1], spelling(tag))
