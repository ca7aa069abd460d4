"""SigLIP's image side and text side as ONNX graphs, written from the makers' weights without PyTorch."""

from collections.abc import Callable, Mapping

import numpy as np

from tagprop.features.encoders.fast.graph import Graph, Linear, Precision
from tagprop.features.encoders.fast.weights import Layer, Tower, chained

# Raise the version of a side's graphs with any change to them, or cached ones stay in use.
IMAGE_VERSION, TEXT_VERSION = 2, 1
INPUT, SUMMARY, PATCHES = "input", "summary", "patches"
VALUES, MEMBERS = "values", "members"
_EPSILON = 1e-6
_END = 2**31  # Ends a slice that runs to the end.

Merges = Mapping[int, float]  # By a layer's number from 0, the fraction of its tokens that it merges away.


def image_graph(tower: Tower, merges: Merges, side: int, precision: Precision) -> bytes:
    """Build the graph from images × side × side × 3 bytes to each image's summary and its mean patch.

    For the regions it also gives each last token's value in the pooling head, and the patches that it holds.
    """
    graph, kernel = Graph(precision), tower["embeddings.patch_embedding.weight"]
    patch = kernel.shape[-1]
    grid = side // patch
    pixels = graph.input(INPUT, np.uint8, (side, side, 3))
    tiles = graph("Transpose", graph("Reshape", pixels, [0, grid, patch, grid, -1]), perm=[0, 1, 3, 2, 4])
    patches = graph("Sub", graph("Div", graph("Reshape", tiles, [0, grid**2, -1]), 127.5), 1.0)
    places = tower["embeddings.patch_embedding.bias"] + tower.positions
    embedding = Linear(kernel.transpose(2, 3, 1, 0).reshape(-1, tower.width), places)
    tokens = _Tokens(graph, tower, patches, embedding, grid**2)
    for number in range(tower.n_layers):
        tokens.pass_through(tower.layer(number), merges.get(number, 0))
    patches = graph.exact_product(tokens.mean(), tower.normalisation("post_layernorm"))
    values = graph.product(tokens.normalised(), _head_inputs(tower)[2])
    summary = _pooled(graph, tower, tokens)
    return graph.serialised({SUMMARY: summary, PATCHES: patches, VALUES: values, MEMBERS: tokens.members})


def region_graph(tower: Tower, precision: Precision) -> bytes:
    """Build the rest of the pooling head, from 1 × regions × width values to vectors that match texts."""
    graph = Graph(precision)
    values = graph.input(INPUT, np.float32, ("regions", tower.width))
    return graph.serialised({SUMMARY: _after_attention(graph, tower, values, graph.product)})


def text_graph(tower: Tower, precision: Precision) -> bytes:
    """Build the graph from token embeddings, texts × tokens × width, to the last token's summary."""
    graph = Graph(precision)
    embedded = graph.input(INPUT, np.float32, tower.positions.shape)
    add_positions = Linear(np.eye(tower.width), tower.positions)
    tokens = _Tokens(graph, tower, embedded, add_positions, len(tower.positions))
    for number in range(tower.n_layers):
        tokens.pass_through(tower.layer(number), 0)
    head = chained(tower.normalisation("final_layer_norm"), tower.linear("head"))
    last_token = graph("Gather", tokens.normalised(), -1, axis=1)
    return graph.serialised({SUMMARY: graph.exact_product(last_token, head)})


class _Tokens:
    """The tokens, batch × tokens × width, on their way through the layers. A merged token weighs its size."""

    def __init__(self, graph: Graph, tower: Tower, inputs: str, embedding: Linear, n_tokens: int) -> None:
        self._graph, self._tower, self._n_patches, self._n_left = graph, tower, n_tokens, n_tokens
        self._states = graph.exact_product(inputs, embedding.then(tower.rotation))
        self._sizes: str | None = None  # Batch × tokens × 1: how many patches each token holds.
        ones = graph("Add", graph("Mul", graph("ReduceMax", inputs, axes=[-1]), 0.0), 1.0)
        self._ones, self.members = ones, graph("Mul", ones, np.eye(n_tokens))  # Batch × tokens × patches.

    def normalised(self, gains: Linear | None = None) -> str:
        plain = self._graph("LayerNormalization", self._states, np.ones(self._tower.width), epsilon=_EPSILON)
        return self._graph.exact_product(plain, gains) if gains else plain

    def mean(self) -> str:
        weighted = self._graph("Mul", self.normalised(), self._sizes or 1.0)
        return self._graph("Div", self._graph("ReduceSum", weighted, [1], keepdims=0), float(self._n_patches))

    def pass_through(self, layer: Layer, merged_fraction: float) -> None:
        """Add one transformer layer: the attention, any merging of tokens, and the MLP."""
        graph, normalised = self._graph, self.normalised(layer.gains[0])
        queries, keys, values = (graph.product(normalised, part) for part in layer[:3])
        attended = graph.product(self._attention(queries, keys, values), layer.attention_out)
        self._states = graph("Add", self._states, attended)
        if n_merges := round(merged_fraction * self._n_left):
            self._merge(graph("ReduceMean", self._by_head(keys), axes=[2], keepdims=0), n_merges)
        hidden = graph.product(self.normalised(layer.gains[1]), layer.mlp_in)
        self._states = graph("Add", self._states, graph.product_after_gelu(hidden, layer.mlp_out))

    def attention_weights(self, scores: str, shape: list[int]) -> str:
        """Take the softmax along the last axis, weighted by the tokens' sizes, reshaped to `shape`."""
        graph = self._graph
        if self._sizes:
            scores = graph("Add", scores, graph("Reshape", graph("Log", self._sizes), shape))
        return graph("Softmax", scores, axis=-1)

    def _attention(self, queries: str, keys: str, values: str) -> str:
        graph, heads_first = self._graph, [0, 2, 1, 3]
        queries = graph("Transpose", self._by_head(queries), perm=heads_first)
        keys = graph("Transpose", self._by_head(keys), perm=[0, 2, 3, 1])
        scores = graph("MatMul", queries, keys)
        values = graph("Transpose", self._by_head(values), perm=heads_first)
        mixed = graph("MatMul", self.attention_weights(scores, [0, 1, 1, -1]), values)
        return graph("Reshape", graph("Transpose", mixed, perm=heads_first), [0, 0, -1])

    def _by_head(self, values: str) -> str:
        return self._graph("Reshape", values, [0, 0, self._tower.n_heads, -1])

    def _merge(self, keys: str, n_merges: int) -> None:
        """Merge tokens (Bolya et al., 2023): the closest pairs of an even and an odd one are averaged."""
        graph, n_even, n_odd = self._graph, (self._n_left + 1) // 2, self._n_left // 2

        def halves(values: str) -> list[str]:
            return [graph("Slice", values, [first], [_END], [1], [2]) for first in (0, 1)]

        def one_hot(positions: str, length: int) -> str:
            matches = graph("Equal", graph("Unsqueeze", positions, [2]), np.arange(length))
            return graph("Cast", matches, to=graph.number_type)

        even, odd = halves(graph("Div", keys, graph("ReduceL2", keys, axes=[-1])))
        similarity = graph("MatMul", even, graph("Transpose", odd, perm=[0, 2, 1]))
        closeness = graph("ReduceMax", similarity, axes=[-1], keepdims=0)
        _, farthest = graph.several(2, "TopK", closeness, [n_even - n_merges], largest=0)
        is_kept = graph("ReduceSum", one_hot(farthest, n_even), [1])
        # In their old order, so that two tokens of nearly equal closeness do not change all later pairs.
        ranked = graph("Mul", graph("Squeeze", is_kept, [1]), np.arange(n_even, 0.0, -1))
        keeping = one_hot(graph.several(2, "TopK", ranked, [n_even - n_merges])[1], n_even)
        partners = one_hot(graph("ArgMax", similarity, axis=-1, keepdims=0), n_odd)
        joining = graph("Mul", graph("Transpose", partners, perm=[0, 2, 1]), graph("Sub", 1.0, is_kept))

        def summed(values: str) -> str:
            even, odd = halves(values)
            joined = graph("Add", odd, graph("MatMul", joining, even))
            return graph("Concat", graph("MatMul", keeping, even), joined, axis=1)

        sizes, self.members = self._sizes or self._ones, summed(self.members)
        self._sizes, self._n_left = summed(sizes), self._n_left - n_merges
        self._states = graph("Div", summed(graph("Mul", self._states, sizes)), self._sizes)


def _head_inputs(tower: Tower) -> tuple[Linear, Linear, Linear]:
    """The pooling head's layer for its query, and those for the keys and values of normalised tokens."""
    weights = [part.T for part in np.split(tower["head.attention.in_proj_weight"], 3)]
    to_query, to_keys, to_values = map(Linear, weights, np.split(tower["head.attention.in_proj_bias"], 3))
    gains = tower.normalisation("post_layernorm")
    return to_query, chained(gains, to_keys), chained(gains, to_values)


def _pooled(graph: Graph, tower: Tower, tokens: _Tokens) -> str:
    """Add the summary: one learnt query attends to the patches. It is too sharp for 8 bits, and is cheap."""
    to_query, keys, values = _head_inputs(tower)
    query = (tower["head.probe"].ravel() @ to_query.weights + to_query.bias) / tower.head_width**0.5
    by_head = tower.width, tower.n_heads, tower.head_width
    normalised = tokens.normalised()
    scores = graph("MatMul", normalised, (keys.weights * query).reshape(by_head).sum(axis=2))
    attention = tokens.attention_weights(graph("Transpose", scores, perm=[0, 2, 1]), [0, 1, -1])
    mixed = graph("Unsqueeze", graph("MatMul", attention, normalised), [2])
    attended = graph("MatMul", mixed, values.weights.reshape(by_head).transpose(1, 0, 2))
    attended = graph("Add", graph("Reshape", attended, [0, -1]), values.bias)
    return _after_attention(graph, tower, attended, graph.exact_product)


def _after_attention(graph: Graph, tower: Tower, attended: str, product: Callable[[str, Linear], str]) -> str:
    pooled = product(attended, tower.linear("head.attention.out_proj"))
    gains, shifts = tower["head.layernorm.weight"], tower["head.layernorm.bias"]
    normalised = graph("LayerNormalization", pooled, gains, shifts, epsilon=_EPSILON)
    hidden = graph("FastGelu", product(normalised, tower.linear("head.mlp.fc1")))
    return graph("Add", pooled, product(hidden, tower.linear("head.mlp.fc2")))
