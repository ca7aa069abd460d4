import io

import numpy as np
import pytest
from PIL import Image
from scipy.cluster.vq import vq
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import additive_chi2_kernel

from tagprop.descriptors import colour, gist, paper, patches, points, visual_words
from tagprop.sources.decoding.images import decode
from tagprop.sources.tables.inria import read_matrix
from tagprop.store.files.locations import Location
from tagprop.synthetic import draw_scene


def codebooks_from(images, count):
    samples = [visual_words.sample_patches(image, count, seed) for seed, image in enumerate(images)]
    return {
        kind: visual_words.fit_codebook(np.concatenate([sample[kind] for sample in samples]), size)
        for kind, size in visual_words.CODEBOOK_SIZES.items()
    }


@pytest.mark.slow
def test_distances_correlate_with_the_authors_descriptors(shared):
    corel = shared / "corel5k"

    def pixels(split, step):
        names = (corel / f"inria/corel5k_{split}_list.txt").read_text().split()[::step]
        return [decode((corel / f"images/{name}.jpeg").read_bytes(), 192) for name in names]

    def theirs(name):
        return read_matrix(Location(str(corel / f"inria/corel5k_test_{name}"))).astype(float)

    def chi2(counts):
        return -additive_chi2_kernel(counts / counts.sum(axis=1, keepdims=True))[
            np.triu_indices(len(counts), 1)
        ]

    test, codebooks = pixels("test", 1), codebooks_from(pixels("train", 9), 100)
    histograms = [visual_words.word_histograms(image, codebooks) for image in test]
    found = {"gist": spearmanr(pdist([gist.gist(image) for image in test]), pdist(theirs("Gist.fvec")))[0]}
    for name, file in (("dense-sift", "DenseSift.hvecs"), ("dense-hue", "DenseHue.hvecs")):
        found[name] = spearmanr(
            chi2(np.array([by_name[name] for by_name in histograms])), chi2(theirs(file))
        )[0]
    print(found)
    assert found["gist"] >= 0.95 and found["dense-sift"] >= 0.75 and found["dense-hue"] >= 0.75
    assert histograms[0]["dense-sift"].sum() == 1205


def test_colour_histograms_count_pixels_by_band():
    rgb = np.zeros((90, 60, 3), np.uint8)
    rgb[:] = (250, 20, 130)
    whole = colour.colour_histograms(rgb)["rgb"].reshape(16, 16, 16)
    assert whole[15, 1, 8] == whole.sum() == 90 * 60
    rgb[70:] = 0
    bands = colour.colour_histograms(rgb)["rgb-bands"].reshape(3, 12, 12, 12)
    assert bands[:2, 11, 0, 6].tolist() == [1800, 1800] and bands[2, 0, 0, 0] > 1000


@pytest.mark.parametrize("size", [(1, 1), (4000, 2), (3, 900), (256, 256)])
@pytest.mark.parametrize("working_size", [64, 256])
def test_flat_and_thin_images_have_all_15_descriptors(size, working_size):
    file = io.BytesIO()
    Image.new("RGB", size, "teal").save(file, "PNG")
    rgb, codebooks = decode(file.getvalue(), working_size), codebooks_from([np.asarray(draw_scene(0)[0])], 30)
    found = {
        name: vector
        for family in paper.VERSIONS
        for name, vector in paper.describe(family, rgb, codebooks).items()
    }
    assert {name: len(vector) for name, vector in found.items()} == {
        name: kind.length for name, kind in paper.KINDS.items()
    }
    assert len(found) == 15 and all(np.isfinite(vector).all() for vector in found.values())
    assert found["harris-sift"].sum() == 0
    assert int(found["rgb"].astype(paper.storage_type("colour", working_size)).max()) == rgb[..., 0].size


def test_sift_and_hue_see_the_direction_of_an_edge_and_the_colour():
    ramp = np.zeros((48, 48, 3), np.uint8)
    ramp[..., 0] = 5 * np.arange(48)
    across, down = (
        points.pyramid(np.ascontiguousarray(rgb))[0] for rgb in (ramp, ramp.transpose(1, 0, 2)[..., ::-1])
    )
    corner = np.array([[18, 18]])
    assert patches.sift(across, corner).reshape(16, 8).argmax(axis=1).tolist() == [0] * 16
    assert patches.sift(down, corner).reshape(16, 8).argmax(axis=1).tolist() == [2] * 16
    assert np.linalg.norm(patches.sift(down, corner)) == pytest.approx(1)
    assert (
        abs(patches.hue(across, corner).argmax() - 6) <= 1
        and abs(patches.hue(down, corner).argmax() - 18) <= 1
    )


def test_harris_laplace_finds_the_corners_of_a_square():
    grey = np.zeros((120, 120))
    grey[36:84, 36:84] = 255
    levels = points.pyramid(np.repeat(gaussian_filter(grey, 1)[..., None], 3, axis=2).astype(np.uint8))
    found = zip(points.harris_laplace(levels), points.PATCH_SIZES, strict=True)
    centres = np.concatenate(
        [(corners + points.PATCH / 2 + 0.5) * size / points.PATCH for corners, size in found]
    )
    corners = np.array([(y, x) for y in (36, 84) for x in (36, 84)])
    assert (np.linalg.norm(centres[:, None] - corners, axis=2).min(axis=0) < 10).all()


def test_words_are_the_nearest_centres_of_a_k_means_fit():
    sample = np.random.default_rng(0).normal(size=(3000, 2)).astype(np.float32)
    codebook = visual_words.fit_codebook(sample, 20)
    nearest, distances = vq(sample, codebook)
    np.testing.assert_array_equal(visual_words.nearest_words(sample, codebook), nearest)
    assert np.mean(distances**2) < 0.7 * np.mean(vq(sample, sample[:20])[1] ** 2)
    assert len(visual_words.fit_codebook(np.ones((50, 2), np.float32), 20)) == 1
