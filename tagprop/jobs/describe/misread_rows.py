"""Finding the stored images that an earlier release decoded otherwise, so that they are described again."""

import os
from itertools import chain, compress

from tagprop.catalog.engine import Engine
from tagprop.jobs.context import Context
from tagprop.sources.decoding.images import READING_VERSION, may_have_been_misread
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest

_FILES_A_TASK = 1000


def forget_misread_rows(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    """Take them out of the table `ids`. Each store is looked through once, by its files' headers."""
    decodes_images = draft.miniatures is not None
    if not decodes_images or draft.reading_version == READING_VERSION:
        return draft
    misread: list[str] = []
    for table in engine.batches("SELECT content, path FROM images SEMI JOIN ids USING (content)"):
        files = [context.images_folder / os.fsdecode(path) for path in table["path"].to_pylist()]
        tasks = [files[first : first + _FILES_A_TASK] for first in range(0, len(files), _FILES_A_TASK)]
        found = context.cluster.map("describe-headers", _are_misread, tasks)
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
