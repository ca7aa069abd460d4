"""Proposals that the owner has deleted in a photo tool go into the log, as rejections that can be undone."""

import hashlib
from collections.abc import Iterable, Mapping

from tagprop.catalog.decisions.entries import Decision
from tagprop.query.review.deciding import image_fields
from tagprop.query.review.state import Review
from tagprop.sources.names.hierarchy import SEPARATOR, path_key
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp.rejections import ExportedKeyword


def new_rejections(review: Review, deleted: Mapping[str, Iterable[ExportedKeyword]]) -> list[Decision]:
    """An entry for each deletion that the log lacks. `deleted` is by path, as `printable` gives it.

    A sidecar shows a deletion until the next export. An entry's id follows from the deletion, so the log gets
    it once, and an undo lasts.
    """
    label_table = review.current()
    catalog, log_state = review.catalog, review.log_state
    ids, found = catalog.ids_at(list(deleted)), {}
    # A no to a tag says nothing of the wider tag that it has since been merged into.
    merged = {tag_key(rename.tag) for rename in log_state.renames if rename.merges}
    for (path, image_id), image in zip(ids.items(), image_fields(catalog, list(ids.values())), strict=True):
        # An edit to the keywords inside an image gives it a new hash, and must not give a deletion a new id.
        lineage = log_state.lineage_of.get(image["content"])
        first_sha256 = lineage.entries[0].content if lineage else image["content"]
        for deletion in deleted[path]:
            names = (SEPARATOR.join(deletion.levels), deletion.levels[-1])
            name = next((name for name in names if label_table.find(name) is not None), None)
            if name is None or tag_key(name) in merged:
                continue
            identity = f"{first_sha256} {deletion.revision} {path_key(deletion.keyword)}"
            entry_id = hashlib.sha256(identity.encode()).hexdigest()[:32]
            # A decision that the owner has made since the export is kept.
            exported_state = "clear" if deletion.is_proposal else "accept"
            if label_table.state(image_id, name) == exported_state and entry_id not in log_state.steps:
                tag = label_table.tags[label_table.tag_id(name)]
                found[entry_id] = image | {"path": path, "id": entry_id, "action": "reject", "tag": tag}
    return review.log.drafted(list(found.values()))
