"""The guard against a sudden loss of images or tags."""

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import differences, load_files
from tagprop.errors import InputError
from tagprop.jobs.context import Context
from tagprop.jobs.scan.listing import LISTED_IMAGES
from tagprop.sources.names.spelling import tag_key
from tagprop.store.catalog.catalog import Catalog

MIN_LOSS = 5  # Losing fewer images or tags is never "many".


def check_listing(context: Context, engine: Engine, seen: str) -> None:
    """Refuse the wrong folder before hours of describing. A file counts as moved if another has its size."""
    if context.settings.allow_loss:
        return
    before = f"(FROM {seen} WHERE problem = '')"
    n_lost = engine.count(f"""
        {before} ANTI JOIN {LISTED_IMAGES} USING (path) ANTI JOIN {LISTED_IMAGES} USING (size)
        ANTI JOIN unlisted USING (path)
    """)
    _refuse_many(context, "images", engine.count(before), n_lost, "At least ")


def check_losses(context: Context, engine: Engine) -> None:
    """Refuse a table `files` that lacks many images or tags. A moved or edited image is not lost."""
    baseline = context.baseline(Catalog, may_be_early=True)
    if baseline is None or context.settings.allow_loss or context.portion:
        return
    last = load_files(engine, baseline.catalog)
    before, after = f"(FROM {last} WHERE problem = '')", "(FROM files WHERE problem = '')"
    gone, come = differences(engine, last)
    if not engine.count(gone):
        return  # Files were only added, as on most nights.
    n_lost = engine.count(f"{gone} ANTI JOIN {come} USING (path) ANTI JOIN {after} USING (content)")
    _refuse_many(context, "images", engine.count(before), n_lost)
    _find_echoes(engine, baseline.catalog, last)
    accepted = _accepted_keys(baseline.catalog)
    engine.put_texts("accepted", "content", accepted)

    def n_tags(files: str) -> int:
        """The owner's own tags, without the accepted tags that an export wrote among the keywords."""
        counted = f"(FROM {files} ANTI JOIN only_echoes USING (content))"
        plain = (
            f"SELECT coalesce(sum(list_unique(tags)), 0) FROM {counted} ANTI JOIN accepted USING (content)"
        )
        echoing = engine.each(f"SELECT content, tags FROM {counted} SEMI JOIN accepted USING (content)")
        return engine.value(plain) + sum(
            tag_key(tag) not in accepted[sha256] for sha256, tags in echoing for tag in set(tags)
        )

    # New images must not make up for tags that the old ones have lost.
    new = f"(FROM {come} ANTI JOIN {gone} USING (path) ANTI JOIN {before} USING (content))"
    if (n_lost := n_tags(gone) - (n_tags(come) - n_tags(new))) >= MIN_LOSS:
        _refuse_many(context, "tags", n_tags(before), n_lost)


def _find_echoes(engine: Engine, catalog: Catalog, files: str) -> None:
    """Make `only_echoes`: images that had keywords yet counted as untagged, as an export wrote those."""
    engine.view_of_catalog("counted_images", catalog, "images")
    engine.make(
        "only_echoes",
        f"""SELECT content FROM {files} SEMI JOIN (FROM counted_images WHERE NOT tagged) USING (id)
        WHERE len(tags) > 0 AND {catalog.summary.n_decisions > 0}""",
    )


def _refuse_many(context: Context, what: str, n_before: int, n_lost: int, bound: str = "") -> None:
    if n_lost >= MIN_LOSS and n_lost > context.settings.max_loss * n_before:
        raise InputError(
            f"{bound}{n_lost:,} of the {n_before:,} {what} of the last run are gone, so nothing was "
            "published. If that is intended, run again with --allow-loss."
        )


def _accepted_keys(catalog: Catalog) -> dict[str, set[str]]:
    """The keys of each image's accepted tags, by its hash. An export removes them again after an undo."""
    keys: dict[str, set[str]] = {}
    if catalog.summary.n_decisions:
        accepted = catalog.tables.sql(
            "SELECT content, tag_id FROM labels JOIN images USING (id) WHERE accepted OR accepted_in_bulk"
        )
        for sha256, tag_id in zip(*accepted.to_pydict().values(), strict=True):
            keys.setdefault(sha256, set()).add(tag_key(catalog.vocabulary[tag_id]))
    return keys
