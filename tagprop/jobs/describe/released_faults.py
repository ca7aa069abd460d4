"""Finding the images that a released TagProp described wrongly, so that they are described again.

Release 0.1.0 left zeros for the rest of an encoder's batch that ran out of memory, and misread some kinds of
files. To find those takes the cluster and the images, so the conversion of a store leaves it to the next run.
"""

import os
from functools import partial
from itertools import chain, compress

from tagprop.catalog.engine import Engine
from tagprop.jobs.context import Context
from tagprop.sources.decoding.images import READING_VERSION, may_have_been_misread
from tagprop.store.arrays import in_batches
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Descriptor, Fit, Manifest
from tagprop.store.segments import blank_ids, segment_rows, segment_vectors, unchecked_descriptors

_FILES_A_TASK = 1000


def find_blank_rows(context: Context, draft: Manifest) -> Manifest:
    """Each config hash is looked through once. A scale that was taken from a blank row is forgotten."""
    for descriptor in unchecked_descriptors(draft):
        blank = _blank_rows(context, draft, descriptor)
        draft = draft.changed(blank_ids=draft.blank_ids | {descriptor.config_hash: sorted(blank)})
        if blank:
            context.journal.warn(
                f"Images that were stored without their descriptors from {descriptor.name}, for lack of "
                f"memory, are described again: {len(blank):,}."
            )
        if not set(draft.fit.sampled).isdisjoint(map(Fit.prefix, blank.values())):
            descriptors = [
                other.changed(scale=None) if other.config_hash == descriptor.config_hash else other
                for other in draft.descriptors
            ]
            draft = draft.changed(descriptors=descriptors)
    return draft


def _blank_rows(context: Context, draft: Manifest, descriptor: Descriptor) -> dict[int, str]:
    """The hash of each blank row that is no hole, by id."""
    store = context.store
    blank: dict[int, str] = {}
    for segment in draft.segments:
        vectors = segment_vectors(store, segment, descriptor.config_hash)
        look = partial(blank_ids, store, segment, descriptor)
        found = context.cluster.map("describe-check", look, sorted(vectors.finished_outputs()))
        if ids := set(chain(*found)) - {hole.id for hole in vectors.holes()}:
            blank |= {
                row_id: sha256 for row_id, sha256 in segment_rows(store, segment).rows() if row_id in ids
            }
    return blank


def forget_misread_rows(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    """Take misread images out of the table `ids`. A store is looked through once, by its files' headers."""
    decodes_images = draft.miniatures is not None
    if not decodes_images or draft.reading_version == READING_VERSION:
        return draft
    misread: list[str] = []
    for table in engine.batches("SELECT content, path FROM merged SEMI JOIN ids USING (content)"):
        files = [context.images_folder / os.fsdecode(path) for path in table["path"].to_pylist()]
        found = context.cluster.map("describe-headers", _are_misread, in_batches(files, _FILES_A_TASK))
        misread += compress(table["content"].to_pylist(), chain.from_iterable(found))
    if misread:
        context.journal.note(
            "Images that an earlier release may have misread, such as deep grey and transparent ones, are "
            f"described again: {len(misread):,}."
        )
        engine.put_texts("misread", "content", misread)
        engine.make("ids", "FROM ids ANTI JOIN misread USING (content)")
    return draft.changed(reading_version=READING_VERSION)


def _are_misread(files: list[Location]) -> list[bool]:
    found = []
    for location in files:
        try:
            with location.open() as file:
                found.append(may_have_been_misread(file, location.name))
        except OSError:  # The file is described once it can be read.
            found.append(True)
    return found
