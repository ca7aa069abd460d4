"""The tags as a run would read them, without a cluster or a store."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from tagprop.catalog.vocabulary import Vocabulary
from tagprop.settings import Settings
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.metadata.sidecars import embedded_in, unread
from tagprop.sources.survey import Survey, survey
from tagprop.sources.tables.tag_tables import Annotation
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.tags.protocol import Findings
from tagprop.sources.xmp.keyword_edits import Edits
from tagprop.sources.xmp.keywords import Keywords, Rules
from tagprop.store.locations import Location, printable

_THREADS = 4  # The time goes in waiting for files.


@dataclass(frozen=True)
class _MetadataFromFiles:
    root: Location
    rules: Rules
    pool: ThreadPoolExecutor
    deadline: float
    claimed: set[str] = field(default_factory=set)  # The files that belong to an image.

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]:
        return self.pool.map(partial(self._parsed, self._inside), paths)

    def parse_sidecars(
        self, names: Mapping[str, Sequence[str]], parse: Callable[[Location], Keywords]
    ) -> Mapping[str, Keywords]:
        wanted = sorted(set(chain.from_iterable(names.values())))
        self.claimed.update(wanted)
        return dict(zip(wanted, self.pool.map(partial(self._parsed, parse), wanted), strict=True))

    def last_scan(self, path: str) -> tuple[Mapping[str, Keywords], Edits]:
        return {}, {}

    def _inside(self, location: Location) -> Keywords:
        return embedded_in(location, self.rules).keywords()

    def _parsed(self, parse: Callable[[Location], Keywords], name: str) -> Keywords:
        try:
            return parse(self.root / name) if time.monotonic() < self.deadline else Keywords()
        except Undecodable as error:
            return Keywords(problem=str(error))
        except OSError as error:
            return unread(error)


def preview(settings: Settings) -> tuple[dict[str, list[str]], list[str]]:
    """Every image's tags in the vocabulary's spelling, and the notes on reading them."""
    return preview_with_summary(settings)[:2]


def preview_with_summary(settings: Settings) -> tuple[dict[str, list[str]], list[str], list[str]]:
    """As `preview`, with lines on what was read from where, and what was passed over."""
    found = survey(settings)
    annotations, _, findings = read_annotations(settings, found, list(found.listing.images))
    failures = [f"{printable(path)} {reason}." for path, reason in found.listing.failures.items()]
    findings.passed_over.add(found.listing.passed_over)
    summary = [f"Images with {kind}: {count}." for kind, count in findings.read.summaries()]
    summary += [f"Passed over, {kind}: {count}." for kind, count in findings.passed_over.summaries()]
    tags = {printable(path): annotation.tags for path, annotation in annotations.items()}
    return tags, findings.all_notes() + failures, summary


def read_annotations(
    settings: Settings, found: Survey, paths: list[str], deadline: float = math.inf
) -> tuple[dict[str, Annotation], Vocabulary, Findings]:
    """The annotation of each of `paths`, in the spelling of their vocabulary, and the sources' remarks.

    No file is opened after `deadline`, a reading of `time.monotonic`.
    """
    with ThreadPoolExecutor(_THREADS) as pool:
        metadata = _MetadataFromFiles(Location(settings.images or ""), rules_of(settings), pool, deadline)
        findings, thesaurus = found.read_tags(paths, metadata)
    for name in found.listing.sidecars.keys() - metadata.claimed:
        kind = "that match no image" if settings.reads_keywords else "as the tags come from a table"
        findings.passed_over.count(f"XMP, text and JSON files {kind}", name)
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
    return spelt, vocabulary, findings
