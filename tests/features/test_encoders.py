import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from helpers import Collection, scores
from tagprop import InputError, Settings
from tagprop.features.encoders import hugging_face
from tagprop.jobs.pipeline import check_early

MODEL = "facebook/dinov2-small"


def test_without_the_extra_the_message_says_how_to_install_it(collection, monkeypatch):
    monkeypatch.setattr(hugging_face, "find_spec", lambda name: None)
    collection.save_table()
    with pytest.raises(InputError, match=r'pip install "\.\[deep\]"'):
        check_early(
            Settings(
                images=collection.images, tags=collection.table, store=collection.store, descriptors="deep"
            )
        )


def test_deep_brings_its_variant_unless_one_is_named():
    assert (
        Settings(descriptors="deep").over({"descriptors": ["paper"], "variant": "ml"}).variant
        == "sigma-kernel"
    )
    assert Settings(descriptors="deep", variant="ml").over({}).variant == "ml"
    assert Settings(descriptors="deep").over({"descriptors": ["deep"], "variant": "ml"}).variant == "ml"


@pytest.fixture
def few(tmp_path, client):
    if not find_spec("torch"):
        pytest.skip("the `deep` extra is not installed")
    return Collection(tmp_path, client).populate(20)


@pytest.mark.slow
def test_a_gpu_that_a_build_for_cuda_cannot_start_is_refused(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(InputError, match=r"PyTorch .* cannot use .* CUDA_VISIBLE_DEVICES=-1"):
        hugging_face.HuggingFace().load(MODEL, "a revision that is never fetched")


@pytest.mark.slow
def test_dinov2_from_the_hub_beside_gist(few):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    Image.open(few.images / "003.jpg").resize((224, 224)).save(few.images / "square.png")
    few.run(descriptors="gist")
    before = set(few.snapshot.manifest.artifacts())
    few.run(descriptors=f"gist,{MODEL}")
    manifest, stored = few.snapshot.manifest, few.stored
    assert len([name for name in set(manifest.artifacts()) - before if name.startswith("descriptors")]) == 1
    assert stored.descriptor_names == ["gist", "dinov2-small", "dinov2-small-patches"]
    assert len(manifest.descriptors[1].encoder.revision) == 40
    inputs = AutoImageProcessor.from_pretrained(MODEL)(
        Image.open(few.images / "square.png"), size={"shortest_edge": 224}, return_tensors="pt"
    )
    with torch.no_grad():
        expected = AutoModel.from_pretrained(MODEL)(**inputs).pooler_output[0].numpy()
    found = stored.descriptor("dinov2-small")[stored.paths.index("square.png")].compute(scheduler="sync")
    assert np.corrcoef(found, expected)[0, 1] > 0.995
    [best] = stored.annotate([few.images / "009.jpg"], 1).popitem()[1]
    assert best["score"] == pytest.approx(scores(few.store)["009.jpg", best["tag"]], abs=0.05)
    assert few.run()["outcome"] == "unchanged"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ViT", "ResNet"])
def test_a_model_in_a_folder_must_not_change_under_a_store(few, tmp_path, kind):
    import transformers

    def save_new_weights():
        sizes = {
            "ViT": {"hidden_size": 24, "num_hidden_layers": 1, "image_size": 32},
            "ResNet": {"hidden_sizes": [16], "depths": [1]},
        }
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        config = getattr(transformers, f"{kind}Config")(**sizes[kind])
        getattr(transformers, f"{kind}ForImageClassification")(config).save_pretrained(tmp_path / "model")
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path / "model")

    save_new_weights()
    few.run(descriptors=[str(tmp_path / "model")])
    [best] = few.stored.annotate([few.images / "009.jpg"], 1).popitem()[1]
    assert best["score"] == pytest.approx(scores(few.store)["009.jpg", best["tag"]], abs=0.05)
    save_new_weights()
    with pytest.raises(InputError, match=r"cannot be mixed.*--refit"):
        few.run()
    assert few.run(refit=True, allow_worse=True)["described"] == 20


def saved(folder, model, processor=None):
    import transformers

    model.save_pretrained(folder)
    (processor or transformers.ViTImageProcessor(size={"height": 32, "width": 32})).save_pretrained(folder)
    return str(folder)


TINY = {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.mark.slow
def test_a_model_whose_vectors_would_be_random_is_refused(few, tmp_path):
    import transformers

    masking = transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY, image_size=32, patch_size=4))
    with pytest.raises(InputError, match="different vectors each time"):
        few.run(descriptors=saved(tmp_path / "masking", masking))
    short = saved(tmp_path / "short", transformers.ViTModel(transformers.ViTConfig(**TINY, image_size=32)))
    transformers.ViTConfig(**TINY | {"num_hidden_layers": 2}, image_size=32).save_pretrained(short)
    with pytest.raises(InputError, match=r"16 of its weights.*would be random"):
        few.run(descriptors=short)


@pytest.mark.slow
def test_naflex_sees_each_image_in_its_own_shape(few, tmp_path):
    import torch
    import transformers

    config = transformers.Siglip2Config(text_config=TINY, vision_config=TINY | {"num_patches": 16})
    model, processor = (
        transformers.Siglip2Model(config),
        transformers.Siglip2ImageProcessor(max_num_patches=16),
    )
    Image.open(few.images / "003.jpg").resize((40, 85)).save(few.images / "tall.png")
    few.run(descriptors=saved(tmp_path / "naflex", model, processor))
    with torch.no_grad():
        inputs = processor(Image.open(few.images / "tall.png"), return_tensors="pt")
        expected = model.eval().get_image_features(**inputs).pooler_output[0].numpy()
    found = few.stored.descriptor("naflex")[few.stored.paths.index("tall.png")].compute(scheduler="sync")
    assert np.corrcoef(found, expected)[0, 1] > 0.999
