"""The blend's inputs for any images: from the names, the neighbours, the regression and the regions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Ids
from tagprop.model import dense
from tagprop.model.blending.blend import INPUTS, REGION_INPUT
from tagprop.model.regions import highest, of_best_picture
from tagprop.scoring import tag_names
from tagprop.scoring.head import Images
from tagprop.scoring.heads import blend_regions, regression
from tagprop.scoring.heads.regression import IMAGES_A_PASS, BlendModel, Regression
from tagprop.scoring.pictures import Pictures
from tagprop.store.arrays import in_batches
from tagprop.store.artifacts.model import TagNames
from tagprop.store.snapshot import Snapshot


@dataclass(frozen=True)
class BlendInputs:
    snapshot: Snapshot
    parameters: dict[str, Any]  # The model's.

    @property
    def names(self) -> tuple[str, ...]:
        return (*INPUTS, REGION_INPUT) if self.parameters.get("has_regions") else INPUTS

    @property
    def has_regression(self) -> bool:
        return self.parameters["ridge"] is not None

    @property
    def regression(self) -> Regression:
        return Regression(self.snapshot, tuple(self.parameters["shares"]))

    @cached_property
    def stored(self) -> BlendModel:
        return BlendModel.of(self.snapshot)

    @cached_property
    def name_trust(self) -> Array:
        return self.stored.name_trust.whole()

    def of_images(
        self, images: Images, neighbour_weights: Array, predicted: Array | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Positions among the images, a few at a time, with their inputs as inputs × images × tags.

        Each input of a film is that of its best frame. `predicted`, as images × tags, takes the place of the
        stored regression.
        """
        by_neighbours = self._by_neighbours(images.neighbourhoods.ids, neighbour_weights)
        for batch, pictures in self._passes(images):
            for chosen, of_pictures in self.of_pictures(pictures, images.ids[batch], predicted is None):
                starts = pictures.starts_of(chosen)
                inputs = np.stack([of_best_picture(values, starts) for values in of_pictures])
                inputs[2] = highest(of_pictures[2], starts)  # The regression gives no z-score.
                inputs[1] = by_neighbours[batch[chosen]].toarray()
                if predicted is not None:
                    inputs[2] = predicted[batch[chosen]]
                yield batch[chosen], inputs

    def of_pictures(
        self, pictures: Pictures, ids: Ids, with_regression: bool = True
    ) -> Iterator[tuple[Array, Array]]:
        """Positions among some images, with the inputs of those images' pictures. No neighbour votes here."""
        fits, n_tags = self._fits_for(ids), len(self.name_trust)
        names = tag_names.open_names(self.snapshot) if TagNames in self.snapshot else None
        if names:
            seen = tag_names.seen(self.snapshot, pictures.read)
            nearest = names.nearest(seen)
        if with_regression := with_regression and self.has_regression:
            features = self.regression.landmarks.features(pictures.read, pictures.counts.sum())
        for fit in np.unique(fits).tolist():
            for chosen in dense.batches(np.flatnonzero(fits == fit), n_tags * int(pictures.counts.max())):
                rows = pictures.of_images(chosen)
                regions = pictures.regions and pictures.regions.take(rows)
                inputs, matches = np.zeros((len(self.names), len(rows), n_tags), np.float32), np.zeros(())
                if names:
                    matches = names.matches(seen.vectors[rows], regions)
                    inputs[0] = names.scores(matches, nearest[rows])
                if with_regression:
                    coefficients = regression.open_coefficients(self.stored, fit, self._digest)
                    inputs[2] = features[rows].astype(np.float32) @ coefficients + self._fold_gaps[fit]
                    inputs[2] += self.parameters["name_gain"] * self.name_trust * matches
                if regions and REGION_INPUT in self.names:
                    directions, offsets = blend_regions.open_directions(self.stored, fit, self._digest)
                    inputs[3] = regions.best(directions) + offsets
                yield chosen, inputs

    def region_direction(self, image_id: int, tag_id: int) -> Array:
        """What a tag's examples have in common among their regions, as that image's input has it."""
        [fit] = self._fits_for(np.array([image_id], np.int32)).tolist()
        return blend_regions.open_directions(self.stored, fit, self._digest)[0][:, tag_id]

    def _passes(self, images: Images) -> Iterator[tuple[Array, Pictures]]:
        """Some images at a time, and fewer where they are films."""
        for batch in in_batches(np.arange(len(images.ids)), IMAGES_A_PASS):
            pictures = Pictures(self.snapshot.manifest, images.reading(batch), len(batch))
            passes = list(pictures.in_passes(IMAGES_A_PASS))
            yield from ((batch[some], pictures.only(some) if passes[1:] else pictures) for some in passes)

    def _by_neighbours(self, ids: Ids, weights: Array) -> sparse.csr_array:
        positions, labels = self.snapshot.catalog.labels_of(ids[weights > 0])
        voters = weights[weights > 0], (np.nonzero(weights)[0], positions)
        return sparse.csr_array(voters, (len(ids), labels.shape[0]), np.float32) @ labels

    def _fits_for(self, ids: Ids) -> Array:
        """An image that was learnt from takes the fit that left out its fold."""
        if not self.has_regression:
            return np.full(len(ids), regression.ALL_FOLDS)
        return regression.fits_for(self.stored, self._digest, ids)

    @property
    def _digest(self) -> str:
        return self.parameters["coefficients"]

    @cached_property
    def _fold_gaps(self) -> Array:
        if self.parameters["has_fold_gaps"]:
            return self.stored.fold_gaps.whole()
        return np.zeros(regression.ALL_FOLDS + 1, np.float32)
