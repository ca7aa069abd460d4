"""Giving each scanned file its tags. A sidecar whose size and time are unchanged is not read again."""

import json

from tagprop.catalog.preview import Annotator, sidecars_to_read
from tagprop.collection.keywords import Keywords
from tagprop.collection.sidecars import Sidecars, sidecar_keywords
from tagprop.collection.source import Survey
from tagprop.jobs.state import Run
from tagprop.store.catalog import File
from tagprop.store.locations import Location

_SIDECARS_A_TASK = 500


def tag_files(run: Run, found: Survey, files: list[File], earlier: dict[str, File]) -> None:
    listing, names = found.listing, Sidecars(found.listing)
    wanted = sidecars_to_read(run.settings, found, [file.path for file in files])
    parsed = _read_sidecars(run, found, wanted, earlier)
    annotator = Annotator(run.settings, found, parsed)
    for file in files:
        annotation = annotator.annotate(file.path, Keywords.from_text(file.embedded))
        old = earlier.get(file.path)
        is_in_doubt = run.settings.reads_keywords and (
            file.path not in listing.images or annotator.has_broken_sidecar(file.path)
        )
        file.tags, file.test, file.id = (
            list(old.tags) if old and is_in_doubt else annotation.tags,
            annotation.test,
            -1,
        )
        own = [
            name
            for name in names.of(file.path) + names.of_raw(file.path)
            if name in parsed and not parsed[name].problem
        ]
        file.sidecars = (
            json.dumps({name: [*listing.sidecars[name], parsed[name].to_text()] for name in own})
            if own
            else ""
        )
    run.hierarchies = annotator.hierarchies()
    for note in annotator.notes():
        run.warn(note)


def _read_sidecars(
    run: Run, found: Survey, wanted: list[str], earlier: dict[str, File]
) -> dict[str, Keywords]:
    known = {
        name: own
        for file in earlier.values()
        if file.sidecars
        for name, own in json.loads(file.sidecars).items()
    }
    parsed, to_read = {}, []
    for name in wanted:
        entry = found.listing.sidecars.get(name)
        if entry is None:
            parsed[name] = Keywords(problem=f"it {found.listing.failures[name]}")
        elif entry.stamp and name in known and tuple(known[name][:2]) == entry:
            parsed[name] = Keywords.from_text(known[name][2])
        else:
            to_read.append(name)
    places = [Location(run.settings.images or "") / name for name in to_read]
    chunks = [places[first : first + _SIDECARS_A_TASK] for first in range(0, len(places), _SIDECARS_A_TASK)]
    results = run.cluster.map("scan-sidecars", _read_chunk, chunks)
    return parsed | dict(zip(to_read, (keywords for chunk in results for keywords in chunk), strict=True))


def _read_chunk(places: list[Location]) -> list[Keywords]:
    return [sidecar_keywords(place) for place in places]
