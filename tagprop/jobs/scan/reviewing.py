"""Reading the owner's decisions in a scan: which images they belong to now, and the tags' names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.decisions.following import moves, possible_edits
from tagprop.catalog.decisions.log import DecisionLog, LogMissing
from tagprop.catalog.decisions.log_state import LogState, merged_away, renamed, renamed_levels
from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import files_from
from tagprop.jobs.context import Context
from tagprop.jobs.scan.resemblance import judge
from tagprop.query.review.photo_tool_rejections import new_rejections
from tagprop.query.review.state import Review
from tagprop.sources.tags.thesaurus import Thesaurus, described
from tagprop.sources.xmp.rejections import ExportedKeyword
from tagprop.store.catalog.files import File
from tagprop.store.files.locations import printable, some_of


@dataclass(frozen=True)
class Decided:
    decided_labels: dict[str, DecidedLabels]  # By hash.
    thesaurus: Thesaurus
    n_decisions: int
    renames: list[str]  # The ids of their entries.
    moves: list[dict[str, Any]]


def record_rejections(context: Context, deleted: Mapping[str, list[ExportedKeyword]]) -> None:
    """Put the proposals that the owner has deleted in a photo tool into the log. `deleted` is by path."""
    if not deleted or not (exported := context.last_seen()):
        return
    review = Review(exported, context.settings)
    try:
        new = new_rejections(review, {printable(path): entries for path, entries in deleted.items()})
        review.log.add(new)
    except LogMissing:  # `read_decisions` refuses the run, unless the loss is allowed.
        return
    except OSError as error:
        context.journal.warn(f"The tags that you deleted in a photo tool cannot be recorded: {error}")
        return
    if new:
        rejections = some_of([f"{entry.tag} on {entry.path}" for entry in new])
        context.journal.note(
            f"Tags that you deleted in a photo tool are now rejections: {rejections}. "
            "`tagprop undo --list` shows them."
        )


def read_decisions(context: Context, engine: Engine, seen: str, thesaurus: Thesaurus) -> Decided:
    catalog, settings = context.previous_catalog(), context.settings
    log = DecisionLog(context.store.location, settings.decisions)
    if settings.allow_loss:
        log.unmark_store()
    decisions = log.read(catalog.summary.n_decisions if catalog and not settings.allow_loss else 0)
    for torn in log.torn:
        context.journal.warn(torn)
    log_state, entries = LogState(decisions), []
    if decisions:
        files, earlier = _files_with_decisions(engine, log_state, seen)
        entries = moves(log_state, files, judge(context, engine, possible_edits(log_state, files, earlier)))
    if context.portion:  # An image that seems gone may be still to come.
        entries = [entry for entry in entries if entry["path"]]
    if entries:
        _tell_of_lost_images(context, log_state, entries)
        log_state = LogState(decisions + log.drafted(entries))
    decided_labels: dict[str, DecidedLabels] = {}
    for lineage in log_state.lineages():
        labels = log_state.decided_labels(lineage)
        decided_labels |= dict.fromkeys(lineage.sha256s, labels)
        if not settings.reads_keywords:  # Only a sidecar can echo an export.
            labels.added.clear()

    order = []
    if catalog:
        since = log_state.renames_since(catalog.summary.renames)
        order = [renamed(tag, since) for tag in catalog.vocabulary if not merged_away(tag, since)]
        order += log_state.tags.values()
    thesaurus = replace(
        thesaurus,
        listed=described(thesaurus.listed, log_state.descriptions),
        parents=renamed_levels(thesaurus.parents, log_state.renames_since([])),
        ancestors=renamed_levels(thesaurus.ancestors, log_state.renames_since([])),
        renamed=log_state.aliases,
        deleted=log_state.deleted,
        order=order,
    )
    return Decided(
        decided_labels, thesaurus, log.n_owners, [rename.id for rename in log_state.renames], entries
    )


def _files_with_decisions(
    engine: Engine, log_state: LogState, seen: str
) -> tuple[list[File], dict[str, File]]:
    """The files whose hash or path the log names, and the last run's rows for those, by path."""
    engine.put_texts("followed", "content", log_state.lineage_of)
    paths = {path for lineage in log_state.lineages() for path in (lineage.path, *lineage.paths)}
    engine.put_texts("followed_paths", "shown", paths)
    engine.make(
        "concerned",
        f"""FROM files WHERE content IN (FROM followed) OR shown IN (FROM followed_paths)
        OR path IN (SELECT path FROM {seen} SEMI JOIN followed USING (content))""",
    )
    earlier = f"""(
        FROM {seen} WHERE path IN (SELECT path FROM concerned) OR content IN (SELECT content FROM concerned)
    )"""
    return list(files_from(engine, "concerned")), {file.path: file for file in files_from(engine, earlier)}


def _tell_of_lost_images(context: Context, log_state: LogState, entries: list[dict[str, Any]]) -> None:
    gone = [log_state.lineage_of[entry["was"]] for entry in entries if not entry["path"]]
    if lost := [lineage.path for lineage in gone if log_state.decided_labels(lineage).says_anything]:
        context.journal.warn(
            f"Images with decisions that are gone, or look like another picture now: {some_of(lost)}. The "
            "decisions wait for them. `tagprop decisions --unmatched` lists those, to attach them again."
        )
