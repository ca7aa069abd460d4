"""A run's use of the owner's decisions: finding their images, and noting where those have gone."""

from collections import defaultdict

from tagprop.catalog.decisions.log import DecisionLog, count_owners
from tagprop.catalog.decisions.verdicts import Lineage, lineages, standing
from tagprop.jobs.state import Run
from tagprop.store.catalog import File
from tagprop.store.locations import printable


def read_decisions(run: Run, earlier: dict[str, File]) -> None:
    catalog = run.previous_catalog()
    learnt = catalog.summary["decisions"] if catalog and not run.settings.allow_loss else 0
    decisions = DecisionLog(run.store.location, run.settings.decisions).read(learnt)
    run.decision_count, run.verdicts, run.moves = count_owners(decisions), {}, []
    if not decisions:
        return
    at_path, path_of = {}, {}
    for file in reversed(run.files):
        at_path[printable(file.path)] = file
        if not file.problem:
            path_of[file.content] = printable(file.path)
    known = {file.content for file in earlier.values()}
    edited_copies = _edited_copies(run.files, earlier, known)

    def locate(lineage: Lineage) -> list[str]:
        if own := sorted(lineage.sha256s & path_of.keys()):
            return own + sorted({new for old in own for new in edited_copies.get(old, ())})
        file = at_path.get(lineage.path)
        if file is None or file.problem:
            return []
        # An image that was known under another name has taken this one's place, and is no edit of it.
        has_moved_in = file.content in known and (
            file.path not in earlier or earlier[file.path].content != file.content
        )
        return [] if has_moved_in else [file.content]

    run.verdicts = standing(decisions, locate)
    if not run.settings.reads_keywords:  # Only a sidecar can echo an export.
        for verdicts in run.verdicts.values():
            verdicts.added.clear()
    by_content = lineages(decisions)
    for lineage in dict.fromkeys(by_content.values()):
        found, there = locate(lineage), at_path.get(lineage.path)
        if there and (there.problem or there.content == lineage.sha256):
            continue
        content = found[0] if found and lineage.sha256 not in found else lineage.sha256
        path = lineage.path if there and there.content == content else path_of.get(content, "")
        if (content, path) != (lineage.sha256, lineage.path):
            run.moves.append({"action": "follow", "was": lineage.sha256, "content": content, "path": path})
    run.moves += [
        {"action": "follow", "was": old, "content": new, "path": path_of[new]}
        for old in edited_copies.keys() & by_content.keys()
        for new in edited_copies[old]
    ]


def _edited_copies(files: list[File], earlier: dict[str, File], known: set[str]) -> dict[str, list[str]]:
    """The new contents of each old one that was edited at one of its paths, and stayed at another."""
    pairs = [
        (earlier[own.path].content, own.content) for own in files if own.path in earlier and not own.problem
    ]
    stayed, edits = {old for old, new in pairs if old == new}, defaultdict(list)
    for old, new in pairs:
        if old in stayed and new not in known:
            edits[old].append(new)
    return edits


def note_moves(run: Run) -> None:
    """So an image that is moved now and edited later is still found, even by a new store."""
    try:
        DecisionLog(run.store.location, run.settings.decisions).record(run.moves)
        run.moves = []
    except OSError as error:
        run.warn(f"The decisions' log cannot be told of {len(run.moves):,} moved or edited images: {error}")
