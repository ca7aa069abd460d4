"""Fitting a mix, on a sample of the references and a sample of the untagged images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Mask
from tagprop.features.facts.protocol import FactKind, Name
from tagprop.features.facts.registry import kinds_in
from tagprop.model import fact_rules
from tagprop.model.fact_rules import Labels, NameTrust, Rule, Vote
from tagprop.neighbours.facts import are_known
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.facts.references import FactNeighbours, References
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.facts import folded

_MAX_EXAMPLES_OF_A_NEW_WORD = 5


def names_of(catalog: Catalog, tags: Sequence[str]) -> list[Name]:
    """The built-in words stand for what a photo shows, as words with a description do."""
    summary = catalog.summary
    levels = list({level for tag in tags for level in summary.parents.get(tag, ())})
    text_of = dict(zip([*levels, *tags], folded([*levels, *tags]).to_pylist(), strict=True))
    return [
        Name(
            text_of[tag],
            tuple(text_of[level] for level in summary.parents.get(tag, ()) if level != tag),
            bool(summary.listed.get(tag)) or (summary.has_everyday_words and tag in summary.listed),
        )
        for tag in tags
    ]


@dataclass(frozen=True)
class MixFitter:
    """The probabilities are those of the pixels, as images × tags. None owes anything to its own label."""

    references: References
    reference_pixels: Array  # Of the first references, which are those that are left out in turn.
    untagged: pa.Table  # Their facts.
    untagged_pixels: Array
    names: Sequence[Name]
    is_listed: Mask  # Whether a list of words has each tag.
    present: Collection[str]  # The columns of `facts` that any image of the collection has.
    uneven: Collection[str]  # The kinds that mostly the tagged images have. They get no rules.

    def fit(self) -> FactMix:
        kinds = [kind for kind in kinds_in(self.references.facts) if kind.column in self.present]
        hidden = [kind.name for kind in kinds if kind.is_written and kind.name in self.uneven]
        mix = self._fit_rules([kind for kind in kinds if kind.name not in self.uneven and self._varies(kind)])
        so_far = mix.probabilities(self._pixels, self._of_tagged, self._labels.is_complete)
        trusts = {kind.name: self._name_trust(kind, so_far, kind.name in hidden) for kind in kinds}
        name_trust = {kind: trust for kind, trust in trusts.items() if trust and np.any(trust)}
        return replace(mix, name_trust=name_trust, hidden=hidden)

    def _name_trust(self, kind: FactKind, so_far: Array, is_hidden: bool) -> NameTrust | None:
        """`so_far` has the tagged images' probabilities by the pixels and the rules."""
        if not (kind.matcher and (matcher := kind.matcher(self.names)).priors.any()):
            return None
        n_examples = self.references.labels.examples.sum(axis=0)
        is_new = (n_examples == 0) | (self.is_listed & (n_examples <= _MAX_EXAMPLES_OF_A_NEW_WORD))
        matches = matcher.matches(self._of_tagged.facts) * (not is_hidden)
        trust = NameTrust.fit(matcher.priors, matches, so_far, self._labels, is_new)
        # Any word might name a camera or a village, so photos count against it only once some match it.
        occurs = (np.vstack([matches, matcher.matches(self.untagged)]) > 0).any(axis=0)
        occurs |= matcher.are_sure(self._of_tagged.facts) | matcher.are_sure(self.untagged)
        speaks_against = occurs & (not kind.is_written)
        return NameTrust(trust.match, *(speaks_against * np.array(trust[1:])))

    def _fit_rules(self, kinds: Sequence[FactKind]) -> FactMix:
        tag_ids = np.flatnonzero(self._labels.examples.sum(axis=0))
        labels = self._labels.only(slice(None), tag_ids)
        voters = self.references.labels.only(slice(None), tag_ids)
        pixels, is_example, known = self._pixels[:, tag_ids], labels.examples.toarray() > 0, labels.known()
        of_pixels = fact_rules.log_likelihoods(pixels, is_example, known)
        example_pixels = np.mean(self.reference_pixels[:, tag_ids], axis=0, where=is_example)
        rules, gains, allowed = list[Rule](), [], []
        for kind in kinds if len(tag_ids) else ():
            for reach in range(len(kind.reaches)):
                vote = Vote.of(*self._of_tagged.within(kind, reach), voters)
                of_untagged = Vote.of(*self._of_untagged.within(kind, reach), voters)
                typicality = fact_rules.typicality(
                    of_untagged, self.untagged_pixels[:, tag_ids], example_pixels, is_example.sum(axis=0)
                )
                for rule in _rules_of(kind, reach):
                    constant, factor = vote.terms(rule)
                    rules.append(rule)
                    gains.append(
                        fact_rules.log_likelihoods(constant + factor * pixels, is_example, known) - of_pixels
                    )
                    allowed.append(typicality)
        weights = np.zeros((len(rules), len(self.names)))
        if rules:
            weights[:, tag_ids] = fact_rules.rule_weights(rules, np.array(gains), np.array(allowed))
        used = np.flatnonzero(weights.any(axis=1))
        return FactMix(self.references, self.names, [rules[row] for row in used], weights[used], {})

    def _varies(self, kind: FactKind) -> bool:
        values = kind.values(self.references.facts)
        distinct = set(map(tuple, values)) if isinstance(values, list) else values[are_known(values)]
        return len(distinct) > 1

    @cached_property
    def _labels(self) -> Labels:
        return self.references.labels.only(slice(len(self.reference_pixels)), slice(None))

    @cached_property
    def _pixels(self) -> Array:
        return fact_rules.refitted(self.reference_pixels, self._labels)

    @cached_property
    def _of_tagged(self) -> FactNeighbours:
        return FactNeighbours(self.references, self.references.facts[: len(self.reference_pixels)])

    @cached_property
    def _of_untagged(self) -> FactNeighbours:
        return FactNeighbours(self.references, self.untagged)


def _rules_of(kind: FactKind, reach: int) -> list[Rule]:
    prior, fallback = kind.prior / len(kind.reaches), fact_rules.AGAINST if kind.recurs else 1
    return [
        Rule(kind.name, reach, fact_rules.DECIDING_PULL, fallback, prior),
        Rule(kind.name, reach, fact_rules.HINTING_PULL, 1, prior),
    ]
