"""Proposals with their boxes as COCO JSON, for a labelling tool in which a person corrects them."""

import json
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from tagprop.errors import InputError
from tagprop.export.protocol import Output, Request
from tagprop.export.silence import explain_silence
from tagprop.export.tables import FileFormat
from tagprop.query.proposals.table import Proposals
from tagprop.scoring.pictures import Pictures
from tagprop.sources.decoding.contents import upright_size
from tagprop.sources.decoding.films import is_film
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.store.files.locations import Location, printable
from tagprop.store.manifest import FACES, REGIONS

_ROWS_A_PASS = 2048


class Coco(FileFormat):
    """One box for each image and tag, in pixels of the upright image. Films are left out."""

    name = "coco"
    default_out = "proposals.coco.json"

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        manifest, proposals = request.answers.snapshot.manifest, request.proposals()
        if not manifest.item_hashes(REGIONS, FACES):
            raise InputError("This store has no regions. Run it with `--descriptors fast --detail normal`.")
        tags, skipped = proposals.scorer.tags, list[dict[str, str]]()
        images: dict[str, dict[str, Any] | None] = {}
        categories = [
            {"id": tag_id + 1, "name": tags[tag_id]} for tag_id in proposals.scorer.decisions.tag_ids()
        ]
        with self.opened(request, output) as (sink, target):
            sink.write(
                f'{{"info": {{"description": "TagProp, version {manifest.version}"}}, "licenses": []'.encode()
            )
            _write_list(sink, "categories", iter(categories))
            n_boxes = _write_list(sink, "annotations", _annotations(proposals, images, skipped))
            _write_list(sink, "images", filter(None, images.values()))
            sink.write(b"}\n")
        for file in skipped:
            output.tell(f"Warning: skipped {file['path']}: {file['reason']}")
        output.tell(f"Wrote {n_boxes:,} boxes of version {manifest.version} to {target}.")
        if not (n_boxes or skipped):
            output.tell(explain_silence(proposals))
        counts = {"out": printable(target), "rows": n_boxes, "skipped": skipped}
        return {"format": self.name, "version": manifest.version, **counts}


def _write_list(sink: IO[bytes], name: str, entries: Iterator[dict[str, Any]]) -> int:
    n_entries = 0
    sink.write(f',\n"{name}": ['.encode())
    for n_entries, entry in enumerate(entries, 1):
        sink.write(f"{',' * (n_entries > 1)}\n{json.dumps(entry)}".encode())
    sink.write(b"]")
    return n_entries


def _annotations(
    proposals: Proposals, images: dict[str, dict[str, Any] | None], skipped: list[dict[str, str]]
) -> Iterator[dict[str, Any]]:
    """Yield the boxes, and enter their images by path. An image that cannot be opened has None there."""
    scorer, snapshot, n_boxes = proposals.scorer, proposals.scorer.head.snapshot, 0
    all_rows = (row for table in proposals for row in table.to_pylist() if not is_film(row["path"]))
    for rows in in_batches(all_rows, _ROWS_A_PASS):
        id_of = snapshot.catalog.ids_at([row["path"] for row in rows])
        ids = np.unique(list(id_of.values())).astype(np.int32)
        real_paths = {printable(path): path for paths in snapshot.catalog.paths(ids) for path in paths}
        pictures = Pictures(snapshot.manifest, partial(snapshot.descriptors().read, ids), len(ids))
        for row in rows:
            path, tag_id = row["path"], scorer.decisions.tag_id(row["tag"])
            box = scorer.where(pictures.only(np.searchsorted(ids, [id_of[path]])), id_of[path], tag_id).box
            if box and path not in images:
                location = Location(snapshot.manifest.settings["images"]) / real_paths[path]
                images[path] = _image(location, path, len(images) + 1, skipped)
            if box and (image := images[path]):
                x0, y0, x1, y1 = np.multiply(box, [image["width"], image["height"]] * 2).tolist()
                bbox, n_boxes = [round(side, 1) for side in (x0, y0, x1 - x0, y1 - y0)], n_boxes + 1
                yield {
                    "id": n_boxes,
                    "image_id": image["id"],
                    "category_id": tag_id + 1,
                    "bbox": bbox,
                    "area": round(bbox[2] * bbox[3], 1),
                    "iscrowd": 0,
                    "segmentation": [],
                    "score": round(row["probability"], 4),
                }


def _image(
    location: Location, path: str, number: int, skipped: list[dict[str, str]]
) -> dict[str, Any] | None:
    try:
        width, height = upright_size(location)
    except (OSError, Undecodable) as error:
        skipped.append({"path": path, "reason": printable(str(error))})
        return None
    return {"id": number, "file_name": path, "width": width, "height": height}
