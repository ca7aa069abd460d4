"""The guard against a sudden loss of images or tags."""

from tagprop.collection.folders import Listing
from tagprop.collection.spelling import tag_key
from tagprop.errors import InputError
from tagprop.jobs.context import Context
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.files import File

LEAST_LOSS = 5  # Losing fewer images or tags is never "many".


def check_listing(context: Context, listing: Listing, seen: dict[str, File]) -> None:
    """Spares the wrong folder hours of describing. A file may only have moved if another has its size."""
    if context.settings.allow_loss:
        return
    sizes = {entry.size for entry in listing.images.values()}
    before = [file for file in seen.values() if not file.problem]
    n_kept = sum(
        file.path in listing.images or file.size in sizes or listing.failed_at(file.path) for file in before
    )
    _refuse_many(context, "images", len(before), n_kept, "At least ")


def check_losses(context: Context, files: list[File]) -> None:
    """An image that has moved, or was edited in place, is not lost."""
    baseline = context.baseline(Catalog, may_be_early=True)
    if baseline is None or context.settings.allow_loss or context.portion:
        return
    after = [file for file in files if not file.problem]
    paths, sha256s = {file.path for file in after}, {file.sha256 for file in after}
    known: set[str] = set()
    catalog = baseline.catalog
    accepted = _accepted_keys(catalog)
    # The keywords of an image that counted as untagged may echo acceptances since undone or renamed.
    untagged = set(catalog.ids[~catalog.tagged].tolist()) if catalog.summary.n_decisions else set()
    only_echoes: set[str] = set()

    def n_tags(file: File) -> int:
        if file.sha256 in only_echoes:
            return 0
        echoes = accepted.get(file.sha256)
        return len({tag for tag in file.tags if not (echoes and tag_key(tag) in echoes)})

    images_before = images_kept = tags_before = 0
    for file in catalog.files():
        if file.tags and file.id in untagged:
            only_echoes.add(file.sha256)
        if not file.problem:
            images_before, tags_before = images_before + 1, tags_before + n_tags(file)
            images_kept += file.path in paths or file.sha256 in sha256s
            known.update((file.path, file.sha256))
    # New images must not make up for tags that the old ones have lost.
    tags_now = sum(n_tags(file) for file in after if file.path in known or file.sha256 in known)
    _refuse_many(context, "images", images_before, images_kept)
    _refuse_many(context, "tags", tags_before, tags_now)


def _refuse_many(context: Context, what: str, n_before: int, n_kept: int, bound: str = "") -> None:
    n_lost = n_before - n_kept
    if n_lost >= LEAST_LOSS and n_lost > context.settings.max_loss * n_before:
        raise InputError(
            f"{bound}{n_lost:,} of the {n_before:,} {what} of the last run are gone, so nothing was "
            "published. If that is intended, run again with --allow-loss."
        )


def _accepted_keys(catalog: Catalog) -> dict[str, set[str]]:
    """By hash. An export puts these tags among the keywords, and takes them out again after an undo."""
    rows, tag_ids = catalog.reviewed.accepted.nonzero()
    keys: dict[str, set[str]] = {}
    for sha256, tag_id in zip(catalog.sha256s(rows), tag_ids.tolist(), strict=True):
        keys.setdefault(sha256, set()).add(tag_key(catalog.vocabulary[tag_id]))
    return keys
