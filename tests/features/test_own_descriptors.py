import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from own_descriptors import band_colours
from PIL import Image
from sklearn.metrics.pairwise import additive_chi2_kernel

from helpers import assert_same_scores, contents, scores
from tagprop import InputError, Settings, StoredCollection, run
from tagprop.sources.tables.inria import InriaSet, read_matrix
from tagprop.store.files.locations import Location


def vectors_of(collection):
    names = sorted(collection.rows, reverse=True)
    return names, np.array([band_colours(np.asarray(Image.open(collection.images / name))) for name in names])


def save(collection, kind, names, matrix, distance="l2"):
    path = collection.folder / f"own.{kind.removesuffix('-wide')}"
    if kind == "parquet":
        pq.write_table(pa.table({"path": names, "vector": list(matrix)}), path, row_group_size=17)
    elif kind == "parquet-wide":
        pq.write_table(
            pa.table({"path": names} | {f"v{n}": column for n, column in enumerate(matrix.T)}), path
        )
    else:
        path.with_suffix(".txt").write_text("\r\n".join(f"./{name}" for name in names))
        np.save(path, matrix) if kind == "npy" else zarr.save_array(path, matrix)
    return {"own": {"file": path, "distance": distance}}


def function(name, version="1"):
    return {"own": {"function": f"own_descriptors:{name}", "version": version, "distance": "l2"}}


@pytest.mark.parametrize("kind", ["npy", "zarr", "parquet", "parquet-wide"])
@pytest.mark.slow
def test_vectors_in_any_file_give_what_the_function_gives(collection, tmp_path, kind):
    collection.run(descriptors="gist", vectors=save(collection, kind, *vectors_of(collection)))
    collection.run(descriptors="gist", functions=function("band_colours"), store=tmp_path / "other")
    assert_same_scores(scores(collection.store), scores(tmp_path / "other"), 1e-4)


@pytest.mark.parametrize("distance", ["l1", "l2", "chi2", "cosine"])
def test_vectors_alone_need_no_images(collection, distance):
    names, matrix = vectors_of(collection)
    collection.run(
        images=None, descriptors="none", vectors=save(collection, "parquet", names, matrix, distance)
    )
    assert collection.stored.measures()["map"] > 0.6
    best = collection.stored.annotate(["new"], 1, {"own": matrix[[names.index("009.jpg")]]})["new"][0]
    assert best["score"] == pytest.approx(scores(collection.store)["009.jpg", best["tag"]], abs=1e-5)
    with pytest.raises(InputError, match="ready-made vectors"):
        collection.stored.annotate([collection.images / "009.jpg"])


def test_a_growing_file_keeps_the_search_and_a_changed_vector_is_noticed(collection):
    collection.run(descriptors="none", vectors=save(collection, "npy", *vectors_of(collection)))
    collection.add(69, tagged=False)
    names, matrix = vectors_of(collection)
    assert collection.run(vectors=save(collection, "npy", names, matrix))["searched_pairs"] == 42
    matrix[names.index("003.jpg")] = 7
    collection.run(vectors=save(collection, "npy", names, matrix))
    assert (
        collection.stored.descriptor("own")[collection.stored.paths.index("003.jpg")]
        .compute(scheduler="sync")
        .tolist()
        == [7] * 12
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", "no vector.*059.jpg"),
        (np.nan, "056.jpg.*not finite"),
        (-1, "056.jpg.*negative"),
        ("twice", "more than one"),
    ],
)
def test_bad_vectors_are_errors(collection, fault, message):
    names, matrix = vectors_of(collection)
    if isinstance(fault, str):
        names[0] = "elsewhere.jpg" if fault == "missing" else names[1]
    else:
        matrix[3, 2] = fault
    with pytest.raises(InputError, match=message):
        collection.run(vectors=save(collection, "npy", names, matrix, "chi2"))
    assert not contents(collection.store)


def test_a_function_is_never_loaded_on_the_stores_word(collection):
    collection.run(descriptors="none", functions=function("band_colours"))
    image = [collection.images / "009.jpg"]
    for attempt in (
        collection.run,
        lambda: collection.stored.annotate(image),
        lambda: StoredCollection(
            collection.store, Settings(functions=function("band_colours", "2"))
        ).annotate(image),
    ):
        with pytest.raises(InputError, match="never loaded"):
            attempt()
    [proposals] = (
        StoredCollection(collection.store, Settings(functions=function("band_colours")))
        .annotate(image, 1)
        .values()
    )
    assert proposals[0]["score"] == pytest.approx(
        scores(collection.store)["009.jpg", proposals[0]["tag"]], abs=1e-5
    )
    assert collection.run(functions=function("band_colours", "2"))["described"] == 60


def test_a_faulty_function_is_named_with_its_image(collection):
    Image.new("RGB", (40, 40)).save(collection.images / "black.png")
    with pytest.raises(InputError, match=r"black\.png.*not finite"):
        collection.run(functions=function("not_finite_on_black"))
    with pytest.raises(InputError, match="own_descriptors:absent failed"):
        collection.run(functions=function("absent"))


def test_the_authors_files_give_the_same_tags_as_the_table(shared):
    from helpers import preview

    images = shared / "corel5k/images"
    from_inria = preview(Settings(images=images, inria=shared / "corel5k/inria/corel5k"))
    assert from_inria == preview(Settings(images=images, tags=shared / "corel5k/tags.csv"))
    assert len(from_inria[0]) == 4999


@pytest.mark.slow
def test_a_run_on_the_authors_descriptors(shared, tmp_path, client):
    prefix = shared / "corel5k/inria/corel5k"
    with pytest.raises(InputError, match="corel5k_train_Gist"):
        run(Settings(inria=prefix, store=tmp_path / "store"), client)
    stored = run(Settings(inria=prefix, descriptors="dense-hue", store=tmp_path / "store"), client)
    assert (stored.status()["training"], stored.measures()["images"], len(stored.vocabulary)) == (
        4493,
        499,
        260,
    )
    assert stored.measures()["map"] > 0.15
    train, test = (
        read_matrix(Location(f"{prefix}_{split}_DenseHue.hvecs")).astype(float) for split in ("train", "test")
    )
    row = stored.paths.index(InriaSet(str(prefix)).names("test_list")[0])
    nearest = stored.paths[stored.neighbourhoods()[0][row, 0].compute(scheduler="sync")]
    expected = additive_chi2_kernel(
        test[:1] / test[0].sum(), train / train.sum(axis=1, keepdims=True)
    ).argmax()
    assert nearest == InriaSet(str(prefix)).names("train_list")[expected]


@pytest.mark.parametrize(("suffix", "dtype"), [("hvecs", "<u2"), ("hvecs32", "<u4")])
def test_the_binary_layouts_and_a_cut_off_file(tmp_path, suffix, dtype):
    path = tmp_path / f"rows.{suffix}"
    path.write_bytes(np.array([[2, 7, 8], [2, 9, 60000]], dtype).tobytes())
    assert read_matrix(Location(str(path))).tolist() == [[7, 8], [9, 60000]]
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="cut off"):
        read_matrix(Location(str(path)))
