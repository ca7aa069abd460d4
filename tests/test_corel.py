"""The real benchmark, from pixels, as a user runs it."""

import shutil
from pathlib import Path

import nbformat
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient

from helpers import cli, cli_json

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAPER_F1 = {
    "jec": 30.3,
    "rk": 29.9,
    "sigma-rk": 29.5,
    "sd": 31.4,
    "sigma-sd": 31.1,
    "ml": 33.7,
    "sigma-ml": 36.9,
}


@pytest.fixture(scope="module")
def checkout(shared, tmp_path_factory):
    """A copy of conf/ and notebooks/, and the store where conf/corel5k.toml expects it."""
    folder, corel = tmp_path_factory.mktemp("checkout"), shared / "corel5k"
    for name in ("conf", "notebooks"):
        shutil.copytree(ROOT / name, folder / name)
    # No server is named, so this also starts Prefect's temporary one.
    home = {"PREFECT_HOME": str(folder / "prefect")}
    cli(
        "run",
        corel / "images",
        "--tags",
        corel / "tags.csv",
        "--store",
        "corel5k-store",
        cwd=folder,
        env=home,
    )
    return folder


def run_notebook(path):
    NotebookClient(
        nbformat.read(path, 4), timeout=1500, resources={"metadata": {"path": path.parent}}
    ).execute()


def test_sigma_ml_holds_its_floor(checkout):
    measures = cli_json("evaluate", "--store", checkout / "corel5k-store")["sigma-ml"]
    assert measures["images"] == 499
    assert measures["f1"] >= 0.335 and measures["n_plus"] >= 148 and measures["map"] >= 0.39


def test_every_variant_and_the_queries_hold_their_floors(checkout):
    results = cli_json("evaluate", "--store", checkout / "corel5k-store", "--variant", "all", "--queries")
    for variant, figure in PAPER_F1.items():
        assert 100 * results[variant]["f1"] >= figure - 4.5, variant
    assert results["sigma-ml"]["queries"]["count"] == 2241 and results["sigma-ml"]["queries"]["map"] >= 0.34


def test_the_papers_notebook(checkout, shared, monkeypatch):
    monkeypatch.setenv("TAGPROP_SHARED", str(shared.parent))
    run_notebook(checkout / "notebooks/corel5k.ipynb")
    [found] = pq.read_table(checkout / "corel5k-results/statistics.parquet").to_pylist()
    assert list(found.values()) == pytest.approx([260, 4493, 3.4, 5, 58.6, 1004], abs=0.06)


def test_the_tour_notebook():
    run_notebook(ROOT / "notebooks/tour.ipynb")
