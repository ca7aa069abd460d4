"""The owner's vocabulary: which tags count, and the id of each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from tagprop.collection.spelling import spelling, tag_key
from tagprop.errors import InputError
from tagprop.settings import Remembered


class Vocabulary:
    """The tags in use, learnt from those of the training images, one sequence for each.

    Tags that were `decided` on stay however rare they become, or their decisions would drop out of sight.
    """

    def __init__(
        self, tag_lists: Iterable[Sequence[str]], settings: Remembered, decided: Iterable[str] = ()
    ) -> None:
        self._synonyms = {tag_key(alias): spelling(tag) for alias, tag in settings.synonyms.items()}
        self._excluded = {tag_key(tag) for tag in settings.exclude_tags}
        self._resolve = cache(self._resolve_once)
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        images: Counter[str] = Counter()
        for tags in tag_lists:
            resolved = [found for tag in tags if (found := self._resolve(tag))]
            images.update({key for key, _ in resolved})
            for key, spelt in resolved:
                spellings[key][spelt] += 1
        common = {key for key, n_images in images.items() if n_images >= settings.min_count}
        kept = dict(filter(None, map(self._resolve, decided))) if common else {}
        for key, spelt in kept.items():
            spellings[key].setdefault(spelt, 0)
        keys = sorted(common | kept.keys())
        # Among equally common spellings, lower case wins.
        self.tags = [max(spellings[key].items(), key=lambda item: item[::-1])[0] for key in keys]
        self.too_rare = len(images.keys() - keys)
        self._ids = {key: tag_id for tag_id, key in enumerate(keys)}

    @classmethod
    def of_tags(cls, tags: Sequence[str], settings: Remembered) -> "Vocabulary":
        """A vocabulary that was learnt before."""
        vocabulary = cls([], settings)
        vocabulary.tags = list(tags)
        vocabulary._ids = {tag_key(tag): tag_id for tag_id, tag in enumerate(tags)}
        return vocabulary

    def decided(self, verdicts: Iterable[tuple[str, bool]]) -> dict[int, bool]:
        """Whether each tag holds, by its id. Among synonyms, the last verdict counts."""
        return {tag_id: holds for tag, holds in verdicts for tag_id in self.ids_of([tag])}

    def ids_of(self, tags: Iterable[str]) -> list[int]:
        keys = {found[0] for tag in tags if (found := self._resolve(tag))}
        return sorted(self._ids[key] for key in keys if key in self._ids)

    def outside(self, tags: Iterable[str]) -> set[str]:
        """The tags that are not excluded, yet cannot be learnt."""
        return {found[1] for tag in tags if (found := self._resolve(tag)) and found[0] not in self._ids}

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
