"""`fast`: its graphs beside the makers' own code, and a run with it."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
from huggingface_hub import cached_assets_path
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.metrics.pairwise import paired_cosine_distances

from helpers import in_process, scores
from small_siglip import PATCH, SIDE, WORDS, write_siglip
from tagprop import InputError, Settings
from tagprop.features.encoders import hub
from tagprop.features.encoders.devices import VISIBLE_GPUS
from tagprop.features.encoders.fast import encoder, networks
from tagprop.features.encoders.fast.checkpoint import VISION, Checkpoint
from tagprop.features.encoders.fast.networks import MERGES, ImageNetwork, TextNetwork
from tagprop.jobs.pipeline import check_early
from tagprop.sources.decoding.images import decode
from tagprop.synthetic import draw_scene

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="the `deep` extra is not installed")
SCENES = [np.asarray(draw_scene(seed)[0].resize((SIDE, SIDE))) for seed in range(6)]


def opened(folder):
    return Checkpoint(str(folder), hub.current_revision(str(folder)))


@pytest.fixture
def small(tmp_path):
    return write_siglip(tmp_path / "small")


def test_fast_brings_its_variant_and_finds_its_folder(small, monkeypatch):
    monkeypatch.chdir(small.parent)
    settings = Settings(descriptors="fast:./small").over({})
    assert settings.descriptors == [f"fast:{small}"] and settings.variant == "sigma-kernel"
    assert Settings(descriptors="fast").over({}).variant == "sigma-kernel"


def test_without_the_extra_the_message_says_how_to_install_it(collection, monkeypatch):
    monkeypatch.setattr(encoder, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[fast\]"'):
        check_early(Settings(images=collection.images, store=collection.store, descriptors="fast"))


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_fewer_bits_give_nearly_the_same_vectors(small, precision):
    exact, found = (ImageNetwork(opened(small), {}, bits).embed(SCENES) for bits in ("float32", precision))
    for name, vectors in exact.items():
        errors, spread = np.abs(found[name] - vectors).mean(), vectors.std(axis=0).mean()
        assert 0 < errors < 0.05 * spread


def test_a_vector_does_not_depend_on_its_batch(small):
    network = ImageNetwork(opened(small), MERGES)
    together = network.embed(SCENES)["small"]
    np.testing.assert_array_equal(together[::-1], network.embed(SCENES[::-1])["small"])
    np.testing.assert_array_equal(together[2:3], network.embed(SCENES[2:3])["small"])


@pytest.fixture
def gpu_extra(tmp_path, monkeypatch):
    """What pip records of `fast-gpu`. The runtime itself stays the one for processors."""
    (record := tmp_path / "site/onnxruntime_gpu-1.32.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.32.0\n")
    monkeypatch.syspath_prepend(record.parent)


def test_a_gpu_build_that_the_other_has_overwritten_is_refused(small, gpu_extra, monkeypatch):
    monkeypatch.setenv(VISIBLE_GPUS, "0")
    with pytest.raises(InputError, match=r"pip uninstall onnxruntime.*CUDA_VISIBLE_DEVICES=-1"):
        ImageNetwork(opened(small), MERGES)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_does_not_start_after_its_libraries_are_loaded_is_refused(small, monkeypatch):
    """The runtime for processors answers a request for CUDA as the other does where CUDA does not load."""
    providers = ["CPUExecutionProvider"]
    monkeypatch.setenv(VISIBLE_GPUS, "0")
    monkeypatch.setattr(networks, "can_use_gpus", lambda: True)
    monkeypatch.setattr(networks.onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(
        networks.onnxruntime, "preload_dlls", lambda: providers.append("CUDAExecutionProvider")
    )
    with pytest.raises(InputError, match="CUDA did not start"):
        ImageNetwork(opened(small), MERGES)


def test_the_gpu_extra_uses_the_processor_silently_only_when_asked_to(small, gpu_extra, monkeypatch, capsys):
    monkeypatch.setenv(VISIBLE_GPUS, "-1")
    assert ImageNetwork(opened(small), MERGES).runtime.endswith("int8, CPU")
    assert "GPU" not in capsys.readouterr().err
    monkeypatch.delenv(VISIBLE_GPUS)
    monkeypatch.setenv("PATH", str(small))
    assert ImageNetwork(opened(small), MERGES).runtime.endswith("int8, CPU")
    assert "lists no GPU" in capsys.readouterr().err


def test_the_graph_for_gpus_takes_whole_batches(small):
    network = ImageNetwork(opened(small), MERGES, "float32")
    alone = network.embed(SCENES)["small"]
    network.batches.size = len(SCENES)
    np.testing.assert_allclose(network.embed(SCENES)["small"], alone, atol=1e-4)


def test_merging_patches_that_are_equal_changes_nothing(tmp_path):
    checkpoint = opened(write_siglip(tmp_path / "small", position_spread=0))
    colours = np.random.default_rng(0).integers(256, size=(3, 3), dtype=np.uint8)
    bands = np.repeat(colours, [PATCH, 2 * PATCH, SIDE - 3 * PATCH], axis=0)[:, None].repeat(SIDE, axis=1)
    noise = np.random.default_rng(0).integers(256, size=bands.shape, dtype=np.uint8)
    whole, merged = (
        ImageNetwork(checkpoint, design, "float32").embed([bands, noise]) for design in ({}, {1: 0.3, 4: 0.1})
    )
    for name, vectors in whole.items():
        np.testing.assert_allclose(merged[name][0], vectors[0], atol=1e-4)
        assert np.abs(merged[name][1] - vectors[1]).max() > 1e-3


def test_a_model_is_converted_once(small):
    built = []
    for _ in range(2):
        path = opened(small).converted(VISION, lambda tower: built.append(1) or b"graph", str(small))
    assert built == [1] and path.read_bytes() == b"graph"


def test_a_model_that_cannot_serve_is_refused(small):
    weights = load_file(small / "model.safetensors")
    del weights["vision_model.encoder.layers.3.mlp.fc1.weight"]
    save_file(weights, small / "model.safetensors")
    with pytest.raises(InputError, match=r"Cannot use the weights.*layers\.3\.mlp"):
        ImageNetwork(opened(small), MERGES)
    (small / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(InputError, match="are damaged"):
        ImageNetwork(opened(small), MERGES)
    (small / "config.json").write_text(json.dumps({"model_type": "dinov2"}))
    with pytest.raises(InputError, match="without `fast:`"):
        ImageNetwork(opened(small), MERGES)


def test_a_run_from_a_folder_annotates_searches_and_records_its_runtime(collection, small):
    collection.run(descriptors=f"fast:{small}")
    stored = collection.stored
    assert stored.descriptor_names == ["small", "small-patches"] and stored.measures()["map"] > 0.5
    [best] = stored.annotate([collection.images / "009.jpg"], 1).popitem()[1]
    assert best["score"] == pytest.approx(scores(collection.store)["009.jpg", best["tag"]], abs=1e-3)
    assert len(stored.search_text("boat", 3)) == 3
    [[runtime]] = (model["runtimes"] for model in stored.status()["encoders"])
    assert runtime.startswith("ONNX Runtime") and runtime.endswith("int8, CPU")
    assert runtime in in_process("status", "--store", collection.store)
    assert collection.run()["outcome"] == "unchanged"
    write_siglip(small, seed=1)
    with pytest.raises(InputError, match=r"cannot be mixed.*--refit"):
        collection.run()


@pytest.mark.slow
@needs_torch
def test_the_graphs_compute_what_transformers_does(small):
    import torch
    import transformers

    model, texts = transformers.SiglipModel.from_pretrained(small), ["Boat, sea!", " ".join(2 * WORDS)]
    tokenizer = transformers.SiglipTokenizer(str(small / "spiece.model"))
    tokens = tokenizer(texts, padding="max_length", truncation=True, max_length=8, return_tensors="pt")
    with torch.no_grad():
        images = model.vision_model(torch.tensor(np.stack(SCENES)).permute(0, 3, 1, 2) / 127.5 - 1)
        expected_texts = model.text_model(tokens["input_ids"]).pooler_output
    found = ImageNetwork(opened(small), {}, "float32").embed(SCENES)
    np.testing.assert_allclose(found["small"], images.pooler_output, atol=1e-4)
    np.testing.assert_allclose(found["small-patches"], images.last_hidden_state.mean(dim=1), atol=1e-4)
    np.testing.assert_allclose(TextNetwork(opened(small), "float32")(texts), expected_texts, atol=1e-4)


@pytest.mark.slow
@needs_torch
def test_the_real_model_stays_close_to_its_makers(shared):
    import torch
    import transformers

    fast, name, texts = encoder.Fast(), encoder.PREFIX + encoder.MODEL, ["a tiger", "eine rote straßenbahn"]
    network = fast.load(name, fast.current_revision(name))
    files = sorted((shared / "corel5k/images").rglob("*.jp*g"))[::1000]
    images = [decode(file.read_bytes(), network.side) for file in files]
    squares = np.array([Image.fromarray(rgb).resize((224, 224)) for rgb in images])
    model = transformers.AutoModel.from_pretrained(encoder.MODEL, revision=encoder.REVISION)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.MODEL, revision=encoder.REVISION)
    tokens = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        expected = model.vision_model(torch.tensor(squares).permute(0, 3, 1, 2) / 127.5 - 1).pooler_output
        expected_texts = model.text_model(tokens).pooler_output
    assert paired_cosine_distances(next(iter(network.embed(images).values())), expected).mean() < 0.04
    assert (
        paired_cosine_distances(fast.text_reader(name, encoder.REVISION)(texts), expected_texts).max() < 0.005
    )


@pytest.mark.parametrize("data", [b"", b"half a model"])
def test_a_damaged_conversion_says_what_to_delete(tmp_path, data):
    # Equal weights share their conversion, and the tests in other processes must not find it damaged.
    small = write_siglip(tmp_path / "small", seed=100 + len(data))
    ImageNetwork(opened(small), MERGES)
    converted = list(cached_assets_path("tagprop", "fast", opened(small).revision).glob("*.onnx"))
    for path in converted:
        path.write_bytes(data)
    with pytest.raises(InputError, match=r"\.onnx is damaged\. Delete it"):
        ImageNetwork(opened(small), MERGES)
    for path in converted:
        path.unlink()
    assert ImageNetwork(opened(small), MERGES).embed(SCENES)
