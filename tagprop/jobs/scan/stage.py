"""The scan stage: which files there are, what they hold, and how they are tagged."""

import io
from dataclasses import replace
from functools import partial

from tagprop.cluster.connection import check_reach
from tagprop.cluster.trail import Trail, Unavailable, read_image_file, sha256_of
from tagprop.collection import images
from tagprop.collection.folders import Entry, Listing, suffix_of
from tagprop.collection.sidecars import keywords_in
from tagprop.collection.survey import survey
from tagprop.extraction.extractors import paper_names
from tagprop.jobs import guards
from tagprop.jobs.decisions import read_decisions
from tagprop.jobs.rows import images_of, vocabulary_of
from tagprop.jobs.scan.supplied import check_vectors
from tagprop.jobs.scan.tagging import tag_files
from tagprop.jobs.state import Run
from tagprop.store.arrays import Chunking
from tagprop.store.catalog import File
from tagprop.store.locations import Location, some_of
from tagprop.store.pieces import Piece

_MOST_FILES_A_TASK = 1000

# A file's hash (None where it could not be read), its problem if it has one, and its keywords.
Reading = tuple[str | None, str, str]


def scan(run: Run) -> None:
    paper_names(run.settings)
    catalog = run.previous_catalog()
    earlier = {file.path: file for file in catalog.files()} if catalog else {}
    found = survey(run.settings, list(earlier))
    if run.settings.images:
        # A new decoder may read what an earlier one could not.
        retry = catalog is not None and catalog.summary["decoders"] != images.decoders()
        files = _identify(run, Location(run.settings.images), found.listing, earlier, retry)
    else:
        files = [File(path, content=sha256_of(path.encode())) for path in found.listing.images]
    findings = tag_files(run.cluster, Location(run.settings.images or ""), found, files, earlier)
    run.hierarchies = findings.parents
    for note in findings.notes:
        run.warn(note)
    run.files = sorted(files, key=lambda file: file.path)
    guards.check_losses(run)
    read_decisions(run, earlier)
    del found, files, earlier
    vocabulary_of(images_of(run), run.settings)
    check_vectors(run)


def _identify(
    run: Run, root: Location, listing: Listing, earlier: dict[str, File], retry: bool
) -> list[File]:
    files, to_read = [], []
    for path, entry in listing.images.items():
        old = earlier.get(path)
        if old and old.stamp and (old.size, old.stamp) == entry and not (retry and old.problem):
            files.append(replace(old))
        else:
            to_read.append((path, entry))
    check_reach(run.cluster, "the images", root / next(iter(listing.images)))
    unavailable = dict(listing.failures)
    for (path, entry), (content, problem, embedded) in zip(
        to_read, _read_all(run, root, to_read), strict=True
    ):
        if content is None:
            unavailable[path] = problem
        else:
            files.append(File(path, entry.size, entry.stamp, content, problem, embedded))
    if unavailable:
        causes = [f"{path} {reason}" for path, reason in unavailable.items()]
        run.warn(f"Kept as they were, to be tried again on the next run: {some_of(causes)}.")
    away = Listing(failures=unavailable)
    kept = {path: replace(old) for path, old in earlier.items() if old.content and away.failed_at(path)}
    unknown = [
        File(path, problem=reason)
        for path, reason in unavailable.items()
        if path not in kept and suffix_of(path) != ".xmp"
    ]
    return [*files, *kept.values(), *unknown]


def _read_all(run: Run, root: Location, to_read: list[tuple[str, Entry]]) -> list[Reading]:
    chunking = Chunking.of(len(to_read), run.settings.block_size, _MOST_FILES_A_TASK)
    piece = run.store.piece_for("scan", root.url, to_read, chunking.block_rows, images.decoders())
    finished = {index: piece.result(index) for index in piece.finished_parts()}
    chunks = [
        (index, to_read[chunking.row_range(index)]) for index in range(len(chunking)) if index not in finished
    ]
    results = run.cluster.map_files("scan", partial(_read_chunk, piece, root), chunks, run.store.scratch)
    run.record.read += sum(len(files) for _, files in chunks)
    finished |= {index: result for (index, _), result in zip(chunks, results, strict=True)}
    return [reading for index in sorted(finished) for reading in finished[index]]


def _read_chunk(
    piece: Piece, root: Location, trail: Trail, chunk: tuple[int, list[tuple[str, Entry]]]
) -> list[Reading]:
    index, files = chunk
    if piece.has_part(index):
        return piece.result(index)
    readings: list[Reading] = []
    for path, entry in files:
        try:
            images.check_size(entry.size)
            with trail.at(path):
                content = read_image_file(root / path)
                keywords = keywords_in(io.BytesIO(content), path)
            readings.append((sha256_of(content), "", keywords.to_text()))
        except images.Undecodable as error:
            readings.append(("", str(error), ""))
        except (Unavailable, MemoryError) as error:
            readings.append((None, str(error) or "needs more memory than its worker has", ""))
    if all(content is not None for content, *_ in readings):  # A passing failure must not be remembered.
        piece.part(index).finish(readings)
    return readings
