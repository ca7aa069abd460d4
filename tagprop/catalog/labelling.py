"""From the table `files` to the view `images`: copies become one, and tags become labels.

Images without decisions that have the same list of tags are labelled together.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from tagprop.catalog.boxes import collect_boxes
from tagprop.catalog.bulk import collector_paused
from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.engine import Engine
from tagprop.catalog.images import Image, Sizes
from tagprop.catalog.rows import LABEL_SCHEMA, Labels, checks_of, labels_of
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.errors import InputError
from tagprop.settings import Remembered
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.store.artifact import Record
from tagprop.store.catalog.catalog import CatalogSummary
from tagprop.store.catalog.files import as_table
from tagprop.store.files.locations import some_of
from tagprop.store.records import fingerprint

_NUMBERED = LABEL_SCHEMA.append(pa.field("number", pa.int64()))


class Labelling(Record):
    """A summary of the view `images`."""

    rules: str  # A fingerprint of how the labels of an image without decisions follow from its files.
    summary: CatalogSummary  # Without what the log of decisions adds.
    done: list[str]  # The hashes of the images that the owner has marked as done.
    checks: dict[str, list[tuple[int, float, int, bool]]]  # By hash: the other fields of each answered check.
    sizes: Sizes
    has_examples: bool  # Whether any training image has a tag, given or accepted.
    notes: list[str]
    warnings: list[str]


@dataclass
class _Totals:
    n_tagged: int = 0
    n_tags: int = 0
    has_examples: bool = False
    unlearnable: set[str] = field(default_factory=set)


@collector_paused()
def label_images(
    engine: Engine, decided_labels: Mapping[str, DecidedLabels], settings: Remembered, thesaurus: Thesaurus
) -> Labelling:
    """Make the view `images` and the table `boxes`. `decided_labels` is keyed by the images' hashes."""
    # Where faces' names are the only tags, an image with named faces has its full list of tags.
    has_only_faces = not (
        thesaurus.listed or engine.rows("FROM merged WHERE NOT list_has_all(partial, tags) LIMIT 1")
    )
    are_faces = "content NOT IN (SELECT content FROM files WHERE answered)" if has_only_faces else "false"
    engine.view("tagged", f"SELECT * REPLACE (if({are_faces}, [], partial) AS partial) FROM merged")
    engine.put_texts("decided", "content", decided_labels)
    reviewed = {
        sha256: Image(tags, test, decided_labels[sha256], partial)
        for sha256, tags, partial, test in engine.each(
            "SELECT content, tags, partial, test FROM tagged SEMI JOIN decided USING (content) ORDER BY path"
        )
    }
    engine.make(
        "tag_lists",
        """SELECT row_number() OVER () AS number, tags, partial, test, count(*) AS n_images
        FROM tagged ANTI JOIN decided USING (content) GROUP BY tags, partial, test""",
    )
    vocabulary, totals = _vocabulary_of(engine, reviewed.values(), settings, thesaurus), _Totals()
    engine.put("labels", _NUMBERED, _labels_of_lists(engine, vocabulary, totals))
    labels = [_labelled(image, 1, vocabulary, totals) for image in reviewed.values()]
    table = as_table(labels, Labels, LABEL_SCHEMA).append_column(
        "content", pa.array(list(reviewed), pa.string())
    )
    engine.put_table("decided_labels", table)
    columns = f"content, path, shown, test, {', '.join(LABEL_SCHEMA.names)}"
    engine.view(
        "images",
        f"""SELECT {columns} FROM tagged ANTI JOIN decided USING (content)
        JOIN tag_lists USING (tags, partial, test) JOIN labels USING (number)
        UNION ALL SELECT {columns} FROM merged JOIN decided_labels USING (content)""",
    )
    engine.make(
        "image_counts",
        """SELECT test, complete, training, n_images FROM tag_lists JOIN labels USING (number)
        UNION ALL SELECT test, complete, training, 1 FROM merged JOIN decided_labels USING (content)""",
    )
    collect_boxes(engine, vocabulary, decided_labels)
    notes, warnings = _notes_and_warnings(engine, totals)
    tags_an_image = totals.n_tags / max(totals.n_tagged, 1)
    return Labelling(
        rules=fingerprint(vocabulary.key, has_only_faces),
        summary=_summary_of(vocabulary),
        done=[sha256 for sha256, image in reviewed.items() if image.is_done],
        checks=_answered_checks(vocabulary, reviewed),
        sizes=Sizes(count_images(engine), totals.n_tagged, len(vocabulary.tags), tags_an_image),
        has_examples=totals.has_examples,
        notes=notes,
        warnings=warnings,
    )


def count_images(engine: Engine, condition: str = "true") -> int:
    """Count the rows of `images` by a condition on `test`, `complete` and `training`, without their joins."""
    return engine.value(f"SELECT coalesce(sum(n_images), 0) FROM image_counts WHERE {condition}")


def merge_copies(engine: Engine) -> None:
    """Make the view `merged` from `files`, with a row for each content.

    Only identical files are aggregated, as DuckDB cannot spill the lists that it builds to the disk.
    """
    columns = "content, path, shown, tags, partial, test"
    engine.make("copied", "SELECT content FROM files WHERE problem = '' GROUP BY content HAVING count(*) > 1")
    engine.make("merged_copies", f"SELECT {columns} FROM files LIMIT 0")
    for contents in engine.batches("FROM copied"):
        engine.put_table("some_copied", contents)
        engine.run("""
            INSERT INTO merged_copies
            SELECT content, min(path), arg_min(shown, path), flatten(list(tags ORDER BY path)),
                flatten(list(partial ORDER BY path)), bool_or(test)
            FROM files SEMI JOIN some_copied USING (content) WHERE problem = '' GROUP BY content
        """)
    engine.view(
        "merged",
        f"""SELECT {columns} FROM files ANTI JOIN copied USING (content) WHERE problem = ''
        UNION ALL FROM merged_copies""",
    )


def _vocabulary_of(
    engine: Engine, reviewed: Iterable[Image], settings: Remembered, thesaurus: Thesaurus
) -> Vocabulary:
    all_decided_labels = [image.decided_labels for image in reviewed if image.decided_labels]
    accepted = [tag for decided_labels in all_decided_labels for tag in decided_labels.that_are(True)]
    accepted += [tag for decided_labels in all_decided_labels for tag in decided_labels.unseen.values()]
    tag_lists = chain(
        engine.each("SELECT tags, n_images FROM tag_lists WHERE NOT test"),
        ((image.tags or image.owner_tags, 1) for image in reviewed if not image.test),
    )
    vocabulary = Vocabulary(tag_lists, settings, thesaurus, accepted)
    if vocabulary.too_rare and not vocabulary.tags:
        raise InputError(f"No tag is on {settings.min_count} training images. Lower `min_count`.")
    if not vocabulary.tags:
        raise InputError(
            "There is no tagged image to learn from, test images aside, and no word to tag with. Name a list "
            "with --vocabulary, or exclude fewer tags."
        )
    return vocabulary


def _labels_of_lists(engine: Engine, vocabulary: Vocabulary, totals: _Totals) -> Iterator[pa.Table]:
    for table in engine.batches("SELECT tags, partial, test, n_images, number FROM tag_lists"):
        lists = zip(*table.drop_columns("number").to_pydict().values(), strict=True)
        labels = [
            _labelled(Image(tags, test, None, partial), n_images, vocabulary, totals)
            for tags, partial, test, n_images in lists
        ]
        yield as_table(labels, Labels, LABEL_SCHEMA).append_column("number", table["number"])


def _labelled(image: Image, n_images: int, vocabulary: Vocabulary, totals: _Totals) -> Labels:
    """The labels of `n_images` alike images, which are also added to `totals`."""
    if image.test:
        totals.unlearnable |= vocabulary.outside(image.tags)
    elif tags := image.tags:
        totals.n_tagged += n_images
        totals.n_tags += n_images * len(tags)
    totals.has_examples = totals.has_examples or bool(vocabulary.ids_of(image.examples))
    return labels_of(image, vocabulary)


def _summary_of(vocabulary: Vocabulary) -> CatalogSummary:
    return CatalogSummary(
        vocabulary=vocabulary.tags,
        parents=vocabulary.parents,
        listed=vocabulary.listed,
        synonyms=vocabulary.thesaurus.synonyms,
        has_everyday_words=vocabulary.thesaurus.has_everyday_words,
    )


def _answered_checks(
    vocabulary: Vocabulary, reviewed: Mapping[str, Image]
) -> dict[str, list[tuple[int, float, int, bool]]]:
    answered = {
        sha256: [
            (tag_id, probability, rank, right)
            for tag_id, probability, rank, right in checks_of(image.decided_labels, vocabulary)
            if right is not None
        ]
        for sha256, image in reviewed.items()
        if image.decided_labels and not image.test
    }
    return {sha256: checks for sha256, checks in answered.items() if checks}


def _notes_and_warnings(engine: Engine, totals: _Totals) -> tuple[list[str], list[str]]:
    notes, warnings = [], []
    if copied := engine.some_of("SELECT shown FROM merged_copies ORDER BY path"):
        notes.append(f"Images with identical copies, which share their tags: {copied}.")
        if in_both := engine.some_of("""
            SELECT shown FROM merged SEMI JOIN (FROM files WHERE problem = '' AND NOT test AND len(tags) > 0)
            USING (content) WHERE test ORDER BY path
        """):
            warnings.append(f"Images in both splits, which count as test images only: {in_both}.")
    if totals.unlearnable:
        warnings.append(
            "Tags of test images that are not in the vocabulary, and are not measured: "
            f"{some_of(sorted(totals.unlearnable))}."
        )
    return notes, warnings
