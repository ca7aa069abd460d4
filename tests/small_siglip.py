"""A SigLIP with random weights, in a folder and in its makers' layout, made without PyTorch."""

import io
import json

import numpy as np
import sentencepiece
from safetensors.numpy import save_file

WIDTH, WIDER, SIDE, PATCH, N_TOKENS = 32, 64, 64, 8, 8
SIZES = {"hidden_size": WIDTH, "intermediate_size": WIDER, "num_hidden_layers": 10, "num_attention_heads": 2}
WORDS = ["boat", "sea", "sun", "tree", "house", "sunset"]


def write_siglip(folder, seed=0, position_spread=0.5):
    random, weights = np.random.default_rng(seed), {}

    def linear(name, n_inputs, n_outputs, kinds=(".weight", ".bias")):
        weights[name + kinds[0]] = random.normal(0, 0.5 / n_inputs**0.5, (n_outputs, n_inputs))
        weights[name + kinds[1]] = random.normal(0, 0.1, n_outputs)

    def norm(name):
        weights[f"{name}.weight"], weights[f"{name}.bias"] = random.normal([[1], [0]], 0.2, (2, WIDTH))

    def mlp(name):
        linear(f"{name}.mlp.fc1", WIDTH, WIDER)
        linear(f"{name}.mlp.fc2", WIDER, WIDTH)

    for side, n_tokens in (("vision_model", (SIDE // PATCH) ** 2), ("text_model", N_TOKENS)):
        positions = random.normal(0, position_spread, (n_tokens, WIDTH))
        weights[f"{side}.embeddings.position_embedding.weight"] = positions
        for layer in (f"{side}.encoder.layers.{number}" for number in range(SIZES["num_hidden_layers"])):
            for part in ("q", "k", "v", "out"):
                linear(f"{layer}.self_attn.{part}_proj", WIDTH, WIDTH)
            norm(f"{layer}.layer_norm1")
            norm(f"{layer}.layer_norm2")
            mlp(layer)
    linear(embedding := "vision_model.embeddings.patch_embedding", 3 * PATCH**2, WIDTH)
    weights[f"{embedding}.weight"] = 4 * weights[f"{embedding}.weight"].reshape(WIDTH, 3, PATCH, PATCH)
    weights["vision_model.head.probe"] = random.normal(size=(1, 1, WIDTH))
    linear("vision_model.head.attention.in_proj", WIDTH, 3 * WIDTH, ("_weight", "_bias"))
    linear("vision_model.head.attention.out_proj", WIDTH, WIDTH)
    mlp("vision_model.head")
    for name in ("vision_model.post_layernorm", "vision_model.head.layernorm", "text_model.final_layer_norm"):
        norm(name)
    weights["text_model.embeddings.token_embedding.weight"] = random.normal(size=(16, WIDTH))
    linear("text_model.head", WIDTH, WIDTH)
    weights["logit_scale"], weights["logit_bias"] = np.ones((2, 1))

    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: values.astype(np.float32) for name, values in weights.items()}, folder / "model.safetensors"
    )
    config = {
        "model_type": "siglip",
        "text_config": SIZES | {"vocab_size": 16, "max_position_embeddings": N_TOKENS},
        "vision_config": SIZES | {"image_size": SIDE, "patch_size": PATCH},
    }
    (folder / "config.json").write_text(json.dumps(config))
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS), model_writer=pieces, model_type="word", vocab_size=9, minloglevel=2
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    return folder
