"""A synthetic collection of vectors, which is large enough for an index and for several partitions."""

import numpy as np
from scipy.spatial.distance import cdist

import tagprop


class Cloud:
    """Clustered points with two descriptors. Of ten, eight train, one tests and one has no tags."""

    def __init__(self, folder, client, count=4500, has_tests=True):
        random, self.folder, self.client = np.random.default_rng(0), folder, client
        points = random.normal(size=(30, 10))[random.integers(30, size=count)]
        points += 0.7 * random.normal(size=points.shape)
        self.vectors = {
            "plain": points @ random.normal(size=(10, 40)) + 0.3 * random.normal(size=(count, 40)),
            "counts": np.exp(0.2 * points @ random.normal(size=(10, 20))),
        }
        fit = points @ random.normal(size=(10, 25)) + random.normal(size=(count, 25))
        self.untagged = set(range(9, count, 10))
        self.tests = set(range(8, count, 10)) if has_tests else set()
        self.tags, self.store = np.argsort(-fit, axis=1)[:, :3], folder / "store"

    def run(self, rows, **settings):
        for name, matrix in self.vectors.items():
            np.save(self.folder / f"{name}.npy", matrix[rows])
            (self.folder / f"{name}.txt").write_text("\n".join(map(str, rows)))
        tags = {row: ";".join(f"t{tag_id}" for tag_id in self.tags[row]) for row in set(rows) - self.untagged}
        lines = [f"{row},{tags.get(row, '')},{'test' * (row in self.tests)}" for row in rows]
        (self.folder / "tags.csv").write_text("\n".join(["path,tags,split", *lines]))
        given = {
            "tags": self.folder / "tags.csv",
            "store": self.store,
            "descriptors": "none",
            "neighbours": 30,
            "search": "approximate",
            "vectors": {
                name: {"file": self.folder / f"{name}.npy", "distance": distance}
                for name, distance in (("plain", "l2"), ("counts", "l1"))
            },
        }
        return tagprop.run(tagprop.Settings(**given | settings), self.client)

    def assert_neighbours_are_true_and_near(self, stored):
        rows = np.array(stored.paths, int)
        sample, references = (
            np.arange(0, len(rows), 7),
            ~np.isin(rows, list(self.tests | self.untagged)),
        )
        ids, distances = (array.compute(scheduler="sync")[sample] for array in stored.neighbourhoods())
        metrics = {"plain": "euclidean", "counts": "cityblock"}
        full = np.stack(
            [
                cdist(
                    self.vectors[descriptor.name][rows[sample]],
                    self.vectors[descriptor.name][rows],
                    metrics[descriptor.name],
                )
                / descriptor.scale
                for descriptor in stored._snapshot.manifest.descriptors
            ],
            axis=2,
        )
        assert references[ids].all() and (ids != sample[:, None]).all()
        assert all(len(set(neighbours)) == len(neighbours) for neighbours in ids)
        np.testing.assert_allclose(distances, np.take_along_axis(full, ids[:, :, None], 1), atol=1e-4)
        combined = np.where(references, full.mean(axis=2), np.inf)
        combined[np.arange(len(sample)), sample] = np.inf
        nearest = np.argsort(combined, axis=1)[:, :10]
        assert (
            np.mean([np.isin(neighbours, found[:10]) for neighbours, found in zip(nearest, ids, strict=True)])
            > 0.97
        )
