"""Tags' names, as a real SigLIP reads them."""

import io
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from helpers import Collection, scores
from tagprop.features.encoders.hugging_face import HuggingFace
from tagprop.model.blending.names import unit
from tagprop.scoring.tag_names import PROMPTS
from tagprop.store.artifacts.model import TagNames

TAGS = ["amber", "birch", "cedar", "delta", "ember", "fjord"]


@pytest.fixture
def small_siglip(tmp_path):
    """A SigLIP with random weights, in a folder."""
    if not find_spec("torch"):
        pytest.skip("the `deep` extra is not installed")
    import sentencepiece
    import transformers

    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TAGS), model_writer=pieces, model_type="word", vocab_size=9, minloglevel=2
    )
    (tmp_path / "pieces.model").write_bytes(pieces.getvalue())
    transformers.set_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.SiglipConfig(
        text_config=sizes | {"vocab_size": 16, "max_position_embeddings": 8},
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
    )
    for part in (
        transformers.SiglipModel(config),
        transformers.SiglipTokenizer(str(tmp_path / "pieces.model")),
        transformers.SiglipImageProcessor(size={"height": 32, "width": 32}),
    ):
        part.save_pretrained(tmp_path / "siglip")
    return tmp_path / "siglip"


@pytest.mark.slow
def test_a_run_reads_the_names_as_the_whole_model_does(small_siglip, tmp_path, client):
    import torch
    from transformers import AutoModel, AutoProcessor

    collection = Collection(tmp_path, client).populate(120)
    inputs = AutoProcessor.from_pretrained(small_siglip)(
        text=[prompt.format(tag) for tag in TAGS for prompt in PROMPTS],
        images=[Image.open(collection.images / name) for name in collection.rows],
        padding="max_length",
        max_length=8,
        return_tensors="pt",
    )
    with torch.no_grad():
        output = AutoModel.from_pretrained(small_siglip)(inputs["input_ids"], inputs["pixel_values"])
    texts = unit(output.text_embeds.numpy().reshape(len(TAGS), len(PROMPTS), -1).mean(axis=1))
    cosines = output.image_embeds.numpy() @ (texts - texts.mean(axis=0)).T  # What sets each name apart.
    for name, has_it in zip(collection.rows, cosines > np.quantile(cosines, 0.8, axis=0), strict=True):
        collection.rows[name] = (np.array(TAGS)[has_it].tolist(), "train")

    def check_names(tag_ids):
        vectors = collection.snapshot[TagNames].texts.whole()
        assert vectors[: len(tag_ids)] == pytest.approx(texts[tag_ids], abs=0.02)

    all_tags = collection.rows | {"009.jpg": ([], "train")}
    for name, (tags, _) in all_tags.items():
        collection.rows[name] = ([tag for tag in tags if tag != "birch"], "train")
    collection.run(descriptors=[str(small_siglip)], variant="sigma-kernel")
    check_names([0, 2, 3, 4, 5])
    collection.rows = all_tags
    collection.run(allow_worse=True)
    check_names([0, 2, 3, 4, 5, 1])  # A new tag comes last.
    assert np.mean(collection.head.learnt().name_trust) > 0.2
    stored_scores = scores(collection.store)
    for proposal in collection.stored.annotate([collection.images / "009.jpg"], 6).popitem()[1]:
        assert proposal["score"] == pytest.approx(stored_scores["009.jpg", proposal["tag"]], abs=0.05)

    encoder, model = HuggingFace(), str(small_siglip)
    spelt = encoder.text_reader(model, encoder.current_revision(model))(
        ["Amber|birch_CEDAR", "amber birch cedar"]
    )
    assert spelt[0] == pytest.approx(spelt[1], abs=1e-3)
    (small_siglip / "tokenizer_config.json").unlink()
    assert not encoder.load(model, encoder.current_revision(model)).reads_text
