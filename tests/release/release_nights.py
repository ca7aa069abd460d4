"""The probe's part for two stores with a past: one after several nights, and one whose first run failed."""

from contextlib import suppress

import numpy as np
from release_asking import EXPORT, csv_table, must

import tagprop

N_TAGS = 8
RETAGGED = 100
# The images of each night. The last two nights leave the training images, so the others' votes stay too.
_SECOND = [*range(20), *range(30, 320)]
_THIRD = [*(number for number in _SECOND if number % 4 == 0 or number > 50), 321, 322]
NIGHTS = [range(300), _SECOND, _THIRD, [*(number for number in _THIRD if number != 201), 325]]


def write_night(collection, numbers):
    """One image in four has a tag, by which its vector goes. A few of those have a near-duplicate."""
    centres, vectors = np.random.default_rng(0).normal(size=(N_TAGS, 16)), []
    for number in numbers:
        original = number - 4 * N_TAGS if number % 100 == 40 else number
        noise = np.random.default_rng(original + 1).normal(size=16) + 1e-3 * (number - original)
        vectors.append(centres[number // 4 % N_TAGS] + noise)
    collection.mkdir(exist_ok=True)
    np.save(collection / "embeddings.npy", np.array(vectors, np.float32))
    (collection / "embeddings.txt").write_text("\n".join(f"{number:03}.jpg" for number in numbers))
    tags = {number: f"tag {number // 4 % N_TAGS}" for number in numbers if number % 4 == 0}
    if _THIRD[-1] in numbers:
        tags[RETAGGED] += ";tag 7"
    rows = [f"{number:03}.jpg,{tags.get(number, '')}" for number in numbers]
    (collection / "tags.csv").write_text("\n".join(["path,tags", *rows]))


def results_of(store):
    rows = csv_table(must(*EXPORT, "--store", store, "--top", "all", "--include-tagged"))["rows"]
    return {"rows": rows, "measures": tagprop.StoredCollection(store).measures()}


def write_nights(collection, client):
    """Give the results after each night. The model is kept, so that the versions share their votes."""
    settings = tagprop.Settings(
        store=collection / "store",
        tags=collection / "tags.csv",
        descriptors="none",
        vectors={"embeddings": {"file": collection / "embeddings.npy", "distance": "l2"}},
        neighbours=3,
        search="approximate",
        block_size=64,
        retrain_after=0.9,
        max_loss=0.5,
        grace_hours=0,
    )
    results = []
    for numbers in NIGHTS:
        write_night(collection, numbers)
        tagprop.run(settings, client)
        results.append(results_of(collection / "store"))
    return results


def write_unfinished(collection, client):
    """A file in the place of the folder of versions lets the first run do all but publish."""
    store = collection / "store"
    store.mkdir()
    for name in ("tagprop-store", "versions"):
        (store / name).write_text("In the way.")
    inputs = {"images": collection / "images", "tags": collection / "tags.csv"}
    with suppress(OSError):
        tagprop.run(tagprop.Settings(store=store, descriptors="rgb", neighbours=5, **inputs), client)
    (store / "versions").unlink()
