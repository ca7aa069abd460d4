"""From an old manifest to today's."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tagprop.errors import DamagedError
from tagprop.model.variants import VARIANTS
from tagprop.settings import Remembered
from tagprop.store.artifact import Artifact
from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.artifacts.descriptors import SegmentRows
from tagprop.store.artifacts.neighbours import InvertedLists
from tagprop.store.catalog.catalog import MAX_ID, Catalog
from tagprop.store.conversion import artifacts
from tagprop.store.conversion.conversion import Conversion
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest, NeighbourPlan, Provenance, SearchIndex
from tagprop.store.records import fingerprint

# A search through the index measured at least so many neighbours, from lists that were so much longer.
_MIN_MEASURED, _SPARE_DEPTH = 100, 1.25
# Readers compute what they need of these, and the next run stores them again.
_LEFT_OUT = {"candidates": "", "neighbours": "", "proposals": ""}


def convert_manifest(old: dict[str, Any], folder: Location) -> tuple[Manifest, dict[str, Conversion]]:
    """Today's manifest, and by name the conversion of each artifact that it has in the place of an old one.

    `folder` holds the store's artifacts.
    """
    conversions: dict[str, Conversion] = {}

    def plan(
        source: str, kind: type[Artifact[Any]], name: str, write: Callable[..., None], helper: str = ""
    ) -> str:
        target = kind(folder / name)
        conversions[name] = Conversion(
            ArtifactFolder(folder / source), target, write, conversions.get(helper)
        )
        return name

    manifest = Manifest.model_validate(old | _renamed_fields(old) | _LEFT_OUT)
    segments = []
    for segment in manifest.segments:
        # The rows keep their segment's fingerprint, as the names of its descriptors follow from that.
        rows = plan(
            segment.name,
            SegmentRows,
            segment.name.replace("segment", SegmentRows.kind),
            artifacts.write_segment_rows,
        )
        segments.append(segment.changed(name=rows))
        if manifest.search_index:
            lists = manifest.search_index.lists_name(segment)
            cells = lists.replace(InvertedLists.kind, "cells")
            plan(cells, InvertedLists, lists, artifacts.write_lists, rows)

    names: dict[str, str] = {}
    for kind, write in artifacts.WRITERS.items():
        field = Manifest.artifact_fields()[kind]
        if source := getattr(manifest, field):
            helper = names[Catalog.kind] if kind in artifacts.NEED_CATALOG else ""
            names[field] = plan(source, kind, f"{kind.kind}-{fingerprint(source, helper)}", write, helper)
    manifest = manifest.changed(segments=segments, provenance=_provenance(manifest), **names)
    if old.get("neighbours") and manifest.model:
        manifest = manifest.changed(neighbour_plan=_neighbour_plan(manifest, conversions[manifest.model]))
    return manifest, conversions


def _renamed_fields(old: dict[str, Any]) -> dict[str, Any]:
    index = old["index"]
    return {
        # A store that does not name `colour_profiles` was described before profiles were applied.
        "settings": Remembered(colour_profiles=False).model_dump() | old["settings"],
        "fit": old["fit"] | {"sampled": old["fit"]["contents"]},
        "max_block_rows": old["most_block_rows"],
        "search_index": index and SearchIndex(**index, size=index["references"], finds_neighbours=True),
    }


def _provenance(manifest: Manifest) -> dict[str, Provenance]:
    """Release 0.1.0 noted neither its runtimes nor a trial vector."""
    config_hashes = [descriptor.config_hash for descriptor in manifest.descriptors if descriptor.encoder]
    return dict.fromkeys(config_hashes, Provenance(runtimes=["not recorded"])) | manifest.provenance


def _neighbour_plan(manifest: Manifest, model: Conversion) -> NeighbourPlan:
    """The plan by which the old version chose its neighbours."""
    n_training = MAX_ID
    with suppress(DamagedError):  # Then the version is not whole, which its readers find out.
        is_converted = model.in_store.has_seal()
        n_training = model.in_store.summary.n_images if is_converted else model.source.read_seal()["images"]
    selection = VARIANTS[manifest.settings["variant"]].selection
    n_neighbours = manifest.settings["neighbours"]
    if manifest.search_index:
        selection, n_neighbours = "combined", max(n_neighbours, _MIN_MEASURED)
    depth = min(int(_SPARE_DEPTH * n_neighbours), n_training)
    return NeighbourPlan(selection=selection, n_neighbours=min(n_neighbours, n_training), depth=depth)
