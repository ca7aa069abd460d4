"""A night with no change on synthetic files with sidecars, beside `find` printing their sizes and times."""

import io
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import tagprop

from . import mixed

N_FILES, FILES_A_FOLDER, LENGTH, ROUNDS = 500_000, 250, 16, 3
_SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def write_files(folder: Path, n_files: int) -> None:
    """Each is one picture with other bytes after it. Their vectors are given, so that none is described."""
    picture, names = io.BytesIO(), np.array(mixed.real(LENGTH)[3])
    Image.new("RGB", (16, 16)).save(picture, "JPEG")
    random, paths, matrices = np.random.default_rng(0), [], []
    for first in range(0, n_files, FILES_A_FOLDER):
        vectors, tags = mixed.draw(random, FILES_A_FOLDER, LENGTH)
        tags &= random.random((len(tags), 1)) < mixed.TAGGED_SHARE
        matrices.append(vectors)
        album = f"{2000 + first * 25 // n_files}/{first:07}"
        (folder / "images" / album).mkdir(parents=True)
        for number, row in enumerate(tags, first):
            paths.append(f"{album}/IMG_{number:07}.jpg")
            (folder / "images" / paths[-1]).write_bytes(picture.getvalue() + str(number).encode())
            items = "".join(f"<rdf:li>{name}</rdf:li>" for name in names[row])
            (folder / "images" / f"{paths[-1]}.xmp").write_text(_SIDECAR.format(items))
    np.save(folder / "embedding.npy", np.concatenate(matrices))
    (folder / "embedding.txt").write_text("\n".join(paths))


def measure(folder: Path, n_files: int = N_FILES) -> dict[str, Any]:
    folder = folder / f"files-{n_files}"
    ours = [sys.executable, "-m", "tagprop_flows.cli", "run", "--store", folder / "store"]
    if not (folder / "store/versions").exists():
        write_files(folder, n_files)
        flags = ["--descriptors", "none", "--vectors", f"{folder}/embedding.npy:cosine", "--neighbours", "10"]
        _seconds([*ours, folder / "images", *flags])
    times: dict[str, list[float]] = {"find": [], "run": [], "stages": []}
    for _ in range(ROUNDS):
        times["find"].append(_seconds(["find", folder / "images", "-type", "f", "-printf", "%p %s %T@\\n"]))
        times["run"].append(_seconds(ours))
        record = tagprop.StoredCollection(folder / "store").status()["last_run"]
        assert record["outcome"] == "unchanged"
        times["stages"].append(sum(record["seconds"].values()))
    ratios = {name: min(times[name]) / min(times["find"]) for name in ("run", "stages")}
    return {"seconds": times, "ratio_to_find": ratios, "last_stages": record["seconds"]}


def _seconds(command: list[Any]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started
