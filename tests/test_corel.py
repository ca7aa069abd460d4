"""The real benchmark, from pixels, as a user runs it."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient
from sklearn.metrics.pairwise import paired_cosine_distances

from benchmarks import recorded as recorded_deep
from helpers import cli, cli_json
from servers import NO_TEMPORARY_SERVER
from tagprop.features.encoders.hugging_face import HuggingFace
from tagprop.sources.decoding.images import decode

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
# F1 and mAP, as docs/explanation/paper.md gives them. A floor lies MARGIN under each.
FIGURES = {
    "jec": (31.5, 26.2),
    "rk": (31.5, 36.5),
    "sigma-rk": (28.6, 36.1),
    "sd": (31.1, 37.5),
    "sigma-sd": (31.3, 37.6),
    "ml": (35.2, 41.9),
    "sigma-ml": (37.4, 42.5),
}
QUERIES_MAP = 37.3
MARGIN = 1.5


def assert_holds_its_floors(measures, figures):
    assert measures["images"] == 499
    assert 100 * measures["f1"] >= figures[0] - MARGIN and 100 * measures["map"] >= figures[1] - MARGIN


@pytest.fixture(scope="module")
def checkout(shared, tmp_path_factory):
    """A copy of conf/ and notebooks/, and the store where conf/corel5k.toml expects it."""
    folder, corel = tmp_path_factory.mktemp("checkout"), shared / "corel5k"
    for name in ("conf", "notebooks"):
        shutil.copytree(ROOT / name, folder / name)
    cli(
        "run",
        corel / "images",
        "--tags",
        corel / "tags.csv",
        "--store",
        "corel5k-store",
        "--descriptors",
        "paper",
        cwd=folder,
        env=NO_TEMPORARY_SERVER,
    )
    return folder


def run_notebook(path):
    NotebookClient(
        nbformat.read(path, 4), timeout=1500, resources={"metadata": {"path": path.parent}}
    ).execute()


def test_sigma_ml_holds_its_floor(checkout):
    measures = cli_json("evaluate", "--store", checkout / "corel5k-store")["sigma-ml"]
    assert_holds_its_floors(measures, FIGURES["sigma-ml"])
    assert measures["n_plus"] >= 148


def test_every_variant_and_the_queries_hold_their_floors(checkout):
    flags = ["--store", checkout / "corel5k-store", "--variant", "all", "--queries"]
    results = cli_json("evaluate", *flags, env=NO_TEMPORARY_SERVER)
    assert list(results) == list(FIGURES)
    for variant, figures in FIGURES.items():
        assert_holds_its_floors(results[variant], figures)
    queries = results["sigma-ml"]["queries"]
    assert queries["count"] == 2241 and 100 * queries["map"] >= QUERIES_MAP - MARGIN


def test_deep_gives_the_recorded_vectors(shared):
    if not find_spec("torch"):
        pytest.skip("the `deep` extra is not installed")
    recorded, rows, encoder = recorded_deep.recording("corel5k"), [0, 2000, 4900], HuggingFace()
    files = [(shared / "corel5k/images" / path).read_bytes() for path in recorded["paths"][rows]]
    found, expected = {}, {name: recorded[name][rows] for name in recorded_deep.NAMES}
    for model in encoder.presets["deep"]:
        revision = encoder.current_revision(model)
        network = encoder.load(model, revision)
        found |= network.embed([decode(data, network.side) for data in files])
        if network.reads_text:
            found["texts"] = encoder.text_reader(model, revision)(recorded["words"][:3].tolist())
    expected["texts"] = recorded["texts"][0][:3]
    assert found.keys() == expected.keys()
    for name, vectors in found.items():
        assert paired_cosine_distances(vectors, expected[name].astype(float)).max() < 0.005, name


def test_the_papers_notebook(checkout, shared, monkeypatch):
    monkeypatch.setenv("TAGPROP_SHARED", str(shared.parent))
    run_notebook(checkout / "notebooks/corel5k.ipynb")
    [found] = pq.read_table(checkout / "corel5k-results/statistics.parquet").to_pylist()
    assert list(found.values()) == pytest.approx([260, 4493, 3.4, 5, 58.6, 1004], abs=0.06)


def test_the_tour_notebook():
    run_notebook(ROOT / "notebooks/tour.ipynb")
