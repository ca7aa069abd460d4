"""GPUs, as far as a machine without one can show: which worker gets the work, and how batches shrink."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagprop import Settings
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.features.encoders.devices import VISIBLE_GPUS, ShrinkingBatches, visible_gpus


@given(st.integers(1, 40), st.integers(1, 20))
def test_a_batch_shrinks_until_it_fits_and_stays_so(n_images, fitting):
    sizes = []

    def embed(images):
        sizes.append(len(images))
        if len(images) > fitting:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
        return {"a": np.array(images)}

    batches = ShrinkingBatches(embed, 16)
    assert batches(range(n_images))["a"].tolist() == list(range(n_images))
    sizes.clear()
    batches(range(n_images))
    assert min(n_images, 16, fitting) / 2 < max(sizes) <= fitting


def test_one_image_that_does_not_fit_is_a_lack_of_memory():
    def embed(images):
        raise RuntimeError("Failed to allocate memory for requested buffer of size 9")

    with pytest.raises(MemoryError):
        ShrinkingBatches(embed, 4)(range(3))


@pytest.mark.parametrize(
    ("named", "gpus"), [("", []), ("-1", []), ("2, 0", ["2", "0"]), ("GPU-ab,-1,3", ["GPU-ab"])]
)
def test_the_environment_names_the_gpus(monkeypatch, named, gpus):
    monkeypatch.setenv(VISIBLE_GPUS, named)
    assert visible_gpus() == gpus


def test_otherwise_the_driver_lists_them(monkeypatch, tmp_path):
    monkeypatch.delenv(VISIBLE_GPUS, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert visible_gpus() == []
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\necho 'GPU 0: A (UUID: GPU-1-a)\nGPU 1: B (UUID: GPU-2-b)'"
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert visible_gpus() == ["GPU-1-a", "GPU-2-b"]


@pytest.mark.slow
def test_each_gpu_has_one_worker_and_those_get_the_encoders_tasks():
    def seen(_):
        return os.environ["CUDA_VISIBLE_DEVICES"]

    settings = Settings(workers=3, dashboard="127.0.0.1:0")
    with connect(settings, Observer(), 1, find_gpus=lambda: ["4", "7"]) as cluster:
        assert sorted(cluster.on_every_worker(seen, None).values()) == ["-1", "4", "7"]
        assert set(cluster.for_encoders().map("embed", seen, range(40))) <= {"4", "7"}
        assert "-1" in cluster.map("other", seen, range(40))
