"""What must hold after each round of the soak test, and what is measured at its end."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from distributed import Client

import tagprop
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.snapshot import Snapshot

from ..common import size_on_disk
from .archive import Archive
from .processes import Page

_FOLLOWING_SECONDS = 60
_HISTORY = ("runs", "reports")


def after_a_round(archive: Archive, page: Page, has_finished: bool) -> None:
    stored = tagprop.StoredCollection(archive.store)
    assert not stored.verify()
    _check_version(archive, has_finished)
    _check_decisions(archive, stored)
    paths = {image["path"] for image in page.request("GET", "/api/images", params={"limit": 200})["results"]}
    assert paths <= set(stored.paths) and len(paths) == min(200, len(stored.paths))
    assert stored.health()["state"] == "healthy" or not has_finished
    _check_table(archive, stored, has_finished)


def _check_version(archive: Archive, has_finished: bool) -> None:
    """It is the archive of one round, and that is the latest where the run finished."""
    catalog = Snapshot.published(str(archive.store)).catalog
    ids = catalog.ids_in(IdRange()).tolist()
    found = {
        path: (sha256, set(catalog.tags_in_files(image_id)))
        for image_id, sha256, [path] in zip(ids, catalog.sha256s(ids), catalog.paths(ids), strict=True)
    }
    fits = [
        found == {path: (picture.sha256, set(picture.tags)) for path, picture in state.items()}
        for state in archive.states
    ]
    assert fits[-1] if has_finished else any(fits), "The version is of no round's archive."
    del archive.states[: fits.index(True)]


def _check_decisions(archive: Archive, stored: Any) -> None:
    files = Path(f"{archive.store}-decisions").glob("*.jsonl")
    logged = {json.loads(line)["id"] for file in files for line in file.read_text().splitlines()}
    assert archive.decision_ids <= logged, "A decision that the page confirmed is not in the log."
    sources = {
        (archive.states[0][row["path"]].sha256, row["tag"]): row["source"]
        for row in stored.proposals("all", include_tagged=True).to_pylist()
    }
    present = {picture.sha256 for picture in archive.states[0].values()}
    for (sha256, tag), action in archive.decided_labels.items():
        if sha256 in present:
            assert sources.get((sha256, tag)) == {"accept": "owner", "reject": None}[action], (sha256, tag)


def _check_table(archive: Archive, stored: Any, has_finished: bool) -> None:
    """A driver that is killed just after it has published leaves the last version's table, which is whole."""
    columns, deadline = ["path", "tag", "rank", "source"], time.monotonic() + _FOLLOWING_SECONDS
    expected = stored.proposals().select(columns)
    while (
        pq.read_table(archive.store / "current-proposals.parquet", columns=columns) != expected
        and has_finished
    ):
        assert time.monotonic() < deadline, "The table of current proposals has not followed."
        time.sleep(0.2)


def sizes_of(store: Path) -> dict[str, float]:
    """The records and the reports are apart, as they grow until there are 400 and 30 of them."""
    history = sum(size_on_disk(store / name) for name in _HISTORY)
    n_files = sum(
        path.is_file() and path.relative_to(store).parts[0] not in _HISTORY for path in store.rglob("*")
    )
    n_images = len(tagprop.StoredCollection(store).paths)
    return {
        "images": n_images,
        "kilobytes_an_image": round((size_on_disk(store) - history) / 1e3 / n_images, 1),
        "files": n_files,
        "kilobytes_of_history": round(history / 1e3),
    }


def beside_a_fresh_store(archive: Archive, client: Client) -> dict[str, Any]:
    """Both have the same files and the same log."""
    settings = archive.settings | {"decisions": f"{archive.store}-decisions"}
    old = tagprop.run(tagprop.Settings(**archive.settings), client)
    fresh = tagprop.run(tagprop.Settings(**settings | {"store": archive.folder / "fresh"}), client)
    assert sorted(old.paths) == sorted(fresh.paths) and set(old.vocabulary) == set(fresh.vocabulary)
    return _differences(old, fresh)


def _differences(stored: Any, fresh: Any) -> dict[str, float]:
    ours, theirs = map(_neighbours, (stored, fresh))
    tables = [collection.proposals("all", include_tagged=True).to_pylist() for collection in (stored, fresh)]
    scores, fresh_scores = ({(row["path"], row["tag"]): row["score"] for row in rows} for rows in tables)
    best, fresh_best = ({(row["path"], row["tag"]) for row in rows if row["rank"] <= 5} for rows in tables)
    assert scores.keys() == fresh_scores.keys()
    gaps = np.abs([score - fresh_scores[pair] for pair, score in scores.items()])
    return {
        "same_neighbours": float(np.mean([ours[path] == theirs[path] for path in ours])),
        "same_best_five": len(best & fresh_best) / len(fresh_best),
        "mean_score_gap": float(gaps.mean()),
        "greatest_score_gap": float(gaps.max()),
        "map_gap": stored.measures()["map"] - fresh.measures()["map"],
    }


def _neighbours(stored: Any) -> dict[str, list[str]]:
    paths, rows = np.array(stored.paths), stored.neighbourhoods()[0].compute(scheduler="sync")
    return {path: paths[found].tolist() for path, found in zip(paths, rows, strict=True)}
