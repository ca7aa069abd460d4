"""The tags as a run would read them, without a cluster or a store."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tagprop.catalog.vocabulary import Vocabulary
from tagprop.collection.images import Undecodable
from tagprop.collection.keywords import Keywords
from tagprop.collection.sidecars import file_keywords, sidecar_keywords
from tagprop.collection.survey import Survey, survey
from tagprop.collection.tables import Annotation
from tagprop.settings import Settings
from tagprop.store.locations import Location, printable

_THREADS = 4  # The time goes in waiting for files.


@dataclass(frozen=True)
class _MetadataFromFiles:
    root: Location
    pool: ThreadPoolExecutor
    deadline: float

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]:
        return self.pool.map(self._inside, paths)

    def sidecars(self, names: Sequence[str]) -> Mapping[str, Keywords]:
        parsed = self.pool.map(self._beside, names)
        return dict(zip(names, parsed, strict=True))

    def _beside(self, name: str) -> Keywords:
        return sidecar_keywords(self.root / name) if time.monotonic() < self.deadline else Keywords()

    def _inside(self, path: str) -> Keywords:
        try:
            return file_keywords(self.root / path) if time.monotonic() < self.deadline else Keywords()
        except (Undecodable, OSError) as error:
            return Keywords(problem=str(error))


def preview(settings: Settings) -> tuple[dict[str, list[str]], list[str]]:
    """Every image's tags in the vocabulary's spelling, and the notes on reading them."""
    found = survey(settings)
    annotations, _, notes = read_annotations(settings, found, list(found.listing.images))
    failures = [f"{printable(path)} {reason}." for path, reason in found.listing.failures.items()]
    return {printable(path): annotation.tags for path, annotation in annotations.items()}, notes + failures


def read_annotations(
    settings: Settings, found: Survey, paths: list[str], deadline: float = math.inf
) -> tuple[dict[str, Annotation], Vocabulary, list[str]]:
    """The annotation of each of `paths`, in the spelling of their vocabulary, and any notes.

    No file is opened after `deadline`, a reading of `time.monotonic`.
    """
    with ThreadPoolExecutor(_THREADS) as pool:
        findings, thesaurus = found.read_tags(
            paths, _MetadataFromFiles(Location(settings.images or ""), pool, deadline)
        )
    given = {path: findings.annotations.get(path, Annotation()) for path in paths}
    vocabulary = Vocabulary(((annotation.tags, 1) for annotation in given.values()), settings, thesaurus)
    spelt = {
        path: Annotation(
            sorted(
                vocabulary.tags[tag_id]
                for tag_id in vocabulary.with_ancestors(vocabulary.ids_of(annotation.tags))
            ),
            annotation.test,
        )
        for path, annotation in given.items()
    }
    return spelt, vocabulary, findings.all_notes()
