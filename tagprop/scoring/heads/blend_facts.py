"""The facts' part in `sigma-kernel`, which comes after the pixels' and corrects their evidence.

A mix works on probabilities, and a search reads one stored number for each pair. So the pixels' evidence goes
through each tag's curve, is mixed with the facts, and goes back through the curve.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array, Ids, Mask
from tagprop.features.facts.protocol import Name
from tagprop.model.fact_rules import HINTING_PULL, Labels, NameTrust, Rule
from tagprop.model.probability.curves import Curves
from tagprop.model.probability.logistic import logits_of
from tagprop.scoring.facts.coverage import SAMPLE_IMAGES, uneven_kinds_in
from tagprop.scoring.facts.fitting import MixFitter, names_of
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.facts.references import FactNeighbours, References
from tagprop.scoring.folds import assign_folds, near_duplicate_groups
from tagprop.scoring.head import Fitting
from tagprop.store.arrays import in_batches
from tagprop.store.artifact import ArrayField
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.cache import cached_model
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot

MAX_REFERENCES = 100_000
_MAX_LEFT_OUT, _MIN_LEFT_OUT, _MAX_PAIRS = 8192, 1024, 4_000_000
_IMAGES_A_TASK = 1024
# With at least this slope, and an intercept in this range, a curve spans all probabilities.
_MIN_SLOPE, _INTERCEPT_RANGE = 1.5, (-10, 0)
_FLAT_SLOPE = 0.5


class StoredMix(FittedModel):
    """What the facts add to a model."""

    REFERENCES = "fact-references.parquet"
    rule_weights = ArrayField()  # A row of zeros, and then rules × tags.
    fact_name_trust = ArrayField()  # As that, with a `NameTrust` for each kind.
    pixel_curves = ArrayField()  # 2 × tags.
    keeps_curve = ArrayField()


@dataclass(frozen=True)
class BlendFacts:
    mix: FactMix
    pixel_curves: Curves
    # A curve that was fitted to the corrected evidence would count the facts twice. So a calibration fits
    # only those of the other tags again, which have no example, and which the facts have hardly changed.
    keeps_curve: Mask

    @property
    def curves(self) -> Curves:
        """The curves from the corrected evidence to logits."""
        intercepts, slopes = self.pixel_curves
        spanning = np.clip(intercepts, *_INTERCEPT_RANGE), np.maximum(slopes, _MIN_SLOPE)
        return Curves(*np.where(self.keeps_curve, spanning, self.pixel_curves))

    def corrected(self, evidence: Array, neighbours: FactNeighbours, is_tagged: Mask) -> Array:
        """The pixels' evidence and the result are images × tags. A pair that no fact touches is kept."""
        pixels, curves = expit(self.pixel_curves.logits(evidence)), self.curves
        mixed, evidence = self.mix.probabilities(pixels, neighbours, is_tagged), evidence.copy()
        pairs = np.nonzero(self.keeps_curve | ((mixed != pixels) & (curves.slopes > 0)))
        evidence[pairs] = curves.evidence(logits_of(mixed[pairs]), pairs[1])
        return evidence


class _Samples(NamedTuple):
    """The images that a fit looks at. The driver draws them, because a task reads only its own images."""

    references: Ids
    n_left_out: int  # So many of the references, by the order of their hashes, are left out in turn.
    untagged: Ids
    scored: Ids  # Those left out and the untagged ones, which have the pixels' evidence.


def fit_inputs(catalog: Catalog) -> list[object]:
    """What a mix follows from, besides the pixels' part of the model."""
    return [
        catalog.facts_key("teaches"),
        catalog.facts_present,
        catalog.summary.parents,
        uneven_kinds_in(catalog),
    ]


def fit_facts(
    fitting: Fitting, evidence_of: Callable[[Ids], Array], fit_curves: Callable[[], Curves]
) -> dict[str, Any] | None:
    """Write the mix and give its parameters, or None where no fact counts. Both callables see only pixels."""
    cluster, catalog = fitting.cluster, fitting.snapshot.catalog
    if not (fitting.snapshot.manifest.settings["facts"] and catalog.facts_present):
        return None
    n_left_out = int(np.clip(_MAX_PAIRS // len(catalog.vocabulary), _MIN_LEFT_OUT, _MAX_LEFT_OUT))
    left_out = catalog.sample("teaches", n_left_out)
    untagged = catalog.sample("NOT complete AND NOT test", SAMPLE_IMAGES)
    ids = np.union1d(left_out, untagged)
    evidence = np.vstack(cluster.map("train-facts", evidence_of, in_batches(ids, _IMAGES_A_TASK)))
    snapshot = assign_folds(cluster, fitting.snapshot) if len(left_out) else fitting.snapshot
    samples = _Samples(catalog.sample("teaches", MAX_REFERENCES), len(left_out), untagged, ids)
    fit = partial(_fit, snapshot, samples, uneven_kinds_in(catalog), fit_curves())
    [(parameters, table, arrays)] = cluster.map("train-facts-mix", fit, [evidence])
    if not (parameters["rules"] or parameters["named"]):
        return None
    stored = StoredMix(snapshot[FittedModel].location)
    fitting.output.write_table(StoredMix.REFERENCES, table)
    for name, values in arrays.items():
        stored.array(name).write_whole(fitting.output, values)
    return parameters


def _fit(
    snapshot: Snapshot, samples: _Samples, uneven_kinds: list[str], curves: Curves, evidence: Array
) -> tuple[dict[str, Any], pa.Table, dict[str, Array]]:
    """Give the mix's parameters, its references and its arrays. `evidence` is of the scored images."""
    reference_ids, n_left_out, untagged, ids = samples
    catalog, table = snapshot.catalog, _reference_table(snapshot, reference_ids)
    references, pixels = _references(table, len(catalog.vocabulary)), expit(curves.logits(evidence))
    mix = MixFitter(
        references,
        pixels[np.searchsorted(ids, references.ids[:n_left_out])],
        catalog.facts(untagged),
        pixels[np.searchsorted(ids, untagged)],
        names_of(catalog, catalog.vocabulary),
        np.array([tag in catalog.summary.listed for tag in catalog.vocabulary]),
        catalog.facts_present,
        uneven_kinds,
    ).fit()
    neighbours, is_tagged = FactNeighbours(references, catalog.facts(ids)), catalog.at(ids).complete
    changes = np.abs(mix.probabilities(pixels, neighbours, is_tagged) - pixels).max(axis=0)
    no_trust = np.zeros((len(NameTrust._fields), len(changes)))  # Zarr holds no array without rows.
    arrays = {
        "rule_weights": np.vstack([no_trust[0], mix.weights]),
        "fact_name_trust": np.array([no_trust, *mix.name_trust.values()]),
        "pixel_curves": np.array(curves),
        "keeps_curve": _keeps_curve(mix, curves, changes, catalog.example_counts),
    }
    parameters = {"rules": list(map(list, mix.rules)), "named": list(mix.name_trust), "hidden": mix.hidden}
    parameters["names"] = [[text, list(parents), is_described] for text, parents, is_described in mix.names]
    return parameters, table if mix.rules else table[:0], arrays


def _keeps_curve(mix: FactMix, curves: Curves, changes: Array, n_examples: Array) -> Mask:
    """`changes` has the most that the facts change each tag's probability on the sampled images."""
    follows_facts = (changes > HINTING_PULL) | (mix.deciding_weights() > 0.5)
    # A name that matches no image of the sample may match others, for which a flat curve would leave no room.
    may_match = np.any([trust.match for trust in mix.name_trust.values()], axis=0)
    return follows_facts | (may_match & (curves.slopes < _FLAT_SLOPE)) | ((n_examples > 0) & bool(mix.rules))


def _reference_table(snapshot: Snapshot, ids: Ids) -> pa.Table:
    """The references' facts, with their groups and labels, so that a kept model outlives its images."""
    catalog = snapshot.catalog
    images, table = catalog.at(ids), catalog.facts(ids).drop_columns("words")
    groups = near_duplicate_groups(snapshot, ids) if len(ids) else ids
    table = table.append_column("group", [np.where(groups >= 0, len(ids) + groups, np.arange(len(ids)))])
    table = table.append_column("is_complete", [images.training])
    for name, matrix in (("examples", images.examples), ("answered", images.partial_labels)):
        table = table.append_column(name, pa.ListArray.from_arrays(matrix.indptr, matrix.indices))
    return table.take(np.argsort(images.hash_prefixes))


def _references(table: pa.Table, n_tags: int) -> References:
    def matrix(name: str) -> sparse.csr_array:
        lists = table[name].combine_chunks()
        tag_ids = lists.flatten().to_numpy()
        return sparse.csr_array(
            (np.ones(len(tag_ids)), tag_ids, lists.offsets.to_numpy()), (len(table), n_tags)
        )

    labels = Labels(table["is_complete"].to_numpy(), matrix("examples"), matrix("answered"))
    return References(table, table["group"].to_numpy(), labels)


def open_facts(snapshot: Snapshot, digest: str) -> BlendFacts:
    """`digest` tells two fits of one model apart, as when a damaged one is made again."""
    return _open(StoredMix(snapshot[FittedModel].location), digest)


@cached_model
def _open(stored: StoredMix, digest: str) -> BlendFacts:
    parameters, curves = stored.summary.parameters["facts"], Curves(*stored.pixel_curves.whole())
    trusts = (NameTrust(*weights) for weights in stored.fact_name_trust.whole()[1:])
    mix = FactMix(
        _references(stored.table(StoredMix.REFERENCES), len(curves.slopes)),
        [Name(*name) for name in parameters["names"]],
        [Rule(*rule) for rule in parameters["rules"]],
        stored.rule_weights.whole()[1:],
        dict(zip(parameters["named"], trusts, strict=True)),
        parameters["hidden"],
    )
    return BlendFacts(mix, curves, stored.keeps_curve.whole())
