"""Tags' names as a feature of the regression."""

import io
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from helpers import Collection, scores
from tagprop.extraction.encoders.hugging_face import HuggingFace
from tagprop.heads.ridge import RidgeModel
from tagprop.model import names, ridge


def fitted(similar, truth, matches, folds):
    sums = [
        ridge.Moments.of(similar[in_fold], sparse.csr_array(truth[in_fold]), matches[in_fold])
        for in_fold in (folds == fold for fold in range(folds.max() + 1))
    ]
    return ridge.solve(sums, similar)


@pytest.mark.parametrize("seed", range(4))
def test_the_solution_is_least_squares_on_the_kernel_and_each_words_own_feature(seed, monkeypatch):
    monkeypatch.setattr(names, "_POOLING", 0)
    random = np.random.default_rng(seed)
    points, matches = random.normal(size=(90, 4)), random.random((90, 3)) ** 3
    similar = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 4)
    truth, folds = random.random(matches.shape) < 0.6 * matches + 0.3 * (points[:, :3] > 0), np.arange(90) % 3
    coefficients, weights = fitted(similar, truth, matches, folds)
    penalty = np.pad(np.linalg.cholesky(ridge.RIDGE * similar).T, ((0, 0), (0, 1)))
    for fit, known in ((1, folds != 1), (-1, folds >= 0)):
        for tag_id in range(3):
            design = np.column_stack([similar, matches[:, tag_id]])
            targets = np.concatenate([truth[known, tag_id], np.zeros(90)])
            expected = design @ np.linalg.lstsq(np.vstack([design[known], penalty]), targets)[0]
            found = design @ np.append(coefficients[fit, :, tag_id], weights[fit, tag_id])
            assert found == pytest.approx(expected, abs=0.01)


def test_names_count_only_where_they_mean_something():
    random = np.random.default_rng(0)
    images, meanings = random.normal(size=(600, 32)), random.normal(size=(20, 32))
    truth = images @ meanings.T > 2 * np.linalg.norm(meanings, axis=1)
    similar = np.exp(images @ images.T / 32 - 1)
    weights = [
        fitted(similar, truth, names.Names.among(vectors, images).matches(images), np.arange(600) % 2)[1][-1]
        for vectors in (meanings, random.normal(size=meanings.shape))
    ]
    assert weights[0].min() > 0.5 and weights[1].mean() < 0.05


def test_one_image_or_blank_ones_give_finite_matches():
    images = np.array([[1.0, 0.0], [0.0, 0.0]])
    assert np.isfinite(names.Names.among(np.eye(2), images[:1]).matches(images)).all()
    assert names.weights(np.zeros(2), np.zeros(2)).tolist() == [0, 0]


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
        text_config=sizes | {"vocab_size": 16, "max_position_embeddings": 4},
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
        text=TAGS,
        images=[Image.open(collection.images / name) for name in collection.rows],
        padding="max_length",
        max_length=4,
        return_tensors="pt",
    )
    with torch.no_grad():
        output = AutoModel.from_pretrained(small_siglip)(inputs["input_ids"], inputs["pixel_values"])
    cosines = (output.image_embeds @ output.text_embeds.T).numpy()
    for name, has_it in zip(collection.rows, cosines > np.quantile(cosines, 0.8, axis=0), strict=True):
        collection.rows[name] = (np.array(TAGS)[has_it].tolist(), "train")

    def check_names(tag_ids):
        vectors = RidgeModel.of(collection.snapshot).names.whole()
        assert vectors / np.linalg.norm(vectors, axis=1, keepdims=True) == pytest.approx(
            output.text_embeds.numpy()[tag_ids], abs=0.02
        )

    all_tags = collection.rows | {"009.jpg": ([], "train")}
    for name, (tags, _) in all_tags.items():
        collection.rows[name] = ([tag for tag in tags if tag != "birch"], "train")
    collection.run(descriptors=[str(small_siglip)], variant="sigma-kernel")
    check_names([0, 2, 3, 4, 5])
    collection.rows = all_tags
    collection.run(allow_worse=True)
    check_names(range(6))
    assert RidgeModel.of(collection.snapshot).name_weights.whole().mean() > 0.3
    stored_scores = scores(collection.store)
    for proposal in collection.stored.annotate([collection.images / "009.jpg"], 6).popitem()[1]:
        assert proposal["score"] == pytest.approx(stored_scores["009.jpg", proposal["tag"]], abs=0.05)

    encoder, model = HuggingFace(), str(small_siglip)
    spelt = encoder.embed_texts(
        model, encoder.current_revision(model), ["Amber|birch_CEDAR", "amber birch cedar"]
    )
    assert spelt[0] == pytest.approx(spelt[1], abs=1e-3)
    (small_siglip / "tokenizer_config.json").unlink()
    assert not encoder.load(model, encoder.current_revision(model)).reads_text
