"""Things that show for two seconds of a minute's synthetic film, beside their stills, and the time to decode.

docs/explanation/inside.md has the figures. It needs `fast` and `films`.
"""

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.sources.decoding.films import scenes_of

from .common import COREL, best_ms
from .footage import shots, write_film
from .inside import Truth, mean_precision, rows_of, run
from .regions import IMAGES, objects

N_FILMS, N_BACKGROUNDS, SECONDS, SHOWN_SECONDS, MIN_FILMS = 120, 8, 60, 2, 3
_EMPTY = {
    "mountain",
    "valley",
    "field",
    "lake",
    "coast",
    "hills",
    "forest",
    "sky",
    "water",
    "tree",
    "clouds",
    "rocks",
}


def write_films(folder: Path, photos: list[str], n_backgrounds: int = N_BACKGROUNDS) -> dict[str, float]:
    """A film of empty landscapes for each photo. Gives the time at which each shows its photo."""
    landscapes = [row["path"] for row in rows_of("corel5k/tags.csv") if set(row["tags"].split(";")) <= _EMPTY]
    random, starts = np.random.default_rng(0), {}
    folder.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        lengths = 1 + random.dirichlet(np.ones(n_backgrounds)) * (SECONDS - SHOWN_SECONDS - n_backgrounds)
        chosen, place = random.choice(landscapes, n_backgrounds), random.integers(n_backgrounds + 1)
        stills = [
            (Image.open(COREL / "images" / path), round(length, 1))
            for path, length in zip(chosen, lengths, strict=True)
        ]
        starts[f"{photo}.mp4"] = sum(length for _, length in stills[:place])
        stills.insert(place, (Image.open(IMAGES / photo), SHOWN_SECONDS))
        # Each film has its photo's shape, so that neither shows more than the other.
        size = tuple(2 * round(side * 200 / max(stills[place][0].size)) for side in stills[place][0].size)
        if not (folder / f"{photo}.mp4").exists():
            write_film(folder / f"{photo}.mp4", shots(stills, size))
    return starts


def decoding(folder: Path) -> dict[str, float]:
    """The time to choose a 1080p film's frames, over FFmpeg's for its key frames, by their interval."""

    def key_frames(path: Path) -> None:
        with av.open(path) as container:
            stream = container.streams.video[0]
            stream.codec_context.skip_frame, stream.codec_context.thread_count = "NONKEY", 1
            for frame in container.decode(stream):
                frame.to_ndarray(width=320, height=180, format="rgb24", threads=1)

    def ours(path: Path) -> None:
        with path.open("rb") as file:
            scenes_of(file, 320)

    ratios, stills = {}, [(Image.open(path), 4) for path in sorted(IMAGES.iterdir())[:5]]
    for seconds in (1, 10):
        if not (path := folder / f"keys-{seconds}.mp4").exists():
            write_film(path, shots(stills, (1920, 1080), 25), rate=25, key_interval=25 * seconds)
        taken = best_ms(
            {"ours": lambda path=path: ours(path), "keys": lambda path=path: key_frames(path)}, 20
        )
        ratios[f"every {seconds} s"] = taken["ours"] / taken["keys"]
    return ratios


def _export(stored: tagprop.StoredCollection, truth: Truth) -> dict[str, float]:
    rows = [row for row in stored.proposals().to_pylist() if row["path"] in truth]
    n_right = sum(row["tag"] in truth[row["path"]] for row in rows)
    return {"precision": 100 * n_right / len(rows), "recall": 100 * n_right / sum(map(len, truth.values()))}


def measure(folder: Path) -> dict[str, Any]:
    folder, (truth, training, _) = folder / "films", objects()
    photos = sorted(set(truth) - training)[:N_FILMS]
    counts = Counter(tag for photo in photos for tag in truth[photo])
    tags = sorted(tag for tag, count in counts.items() if count >= MIN_FILMS and tag != "person")
    starts = write_films(folder / "files", photos)
    for photo in photos:
        shutil.copy(IMAGES / photo, folder / "files")
    (words := folder / "words.txt").write_text("\n".join(sorted(set().union(*truth.values()))))
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        stored = run(folder / "store", cluster.client, images=folder / "files", vocabulary=words)
    of_stills = {photo: truth[photo] for photo in photos}
    of_films = {f"{photo}.mp4": truth[photo] for photo in photos}
    found = [
        (hit["path"], hit["time"])
        for tag in tags
        for hit in stored.search([tag])
        if tag in of_films.get(hit["path"], ())
    ]
    return {
        "stills": mean_precision(stored, of_stills, tags),
        "films": mean_precision(stored, of_films, tags),
        "exports": {
            name: _export(stored, of_kind) for name, of_kind in (("stills", of_stills), ("films", of_films))
        },
        "right_time": 100 * np.mean([-0.01 <= time - starts[path] < SHOWN_SECONDS for path, time in found]),
        "decoding": decoding(folder),
    }
