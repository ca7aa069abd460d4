"""A fitted mix: from the pixels' probabilities and the facts to the tags' probabilities and their causes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from tagprop.compiled import Array, Ids, Mask
from tagprop.features.facts.protocol import Name, NameMatcher
from tagprop.features.facts.registry import FACT_KINDS, kind_named
from tagprop.model.fact_rules import NameTrust, Rule, Vote, mixed
from tagprop.neighbours.facts import NEIGHBOURS
from tagprop.scoring.facts.references import FactNeighbours, References

PIXELS = "pixels"
_MIN_WEIGHT_OF_A_CAUSE = 0.15


@dataclass(frozen=True)
class FactMix:
    references: References
    names: Sequence[Name]  # Of the tags.
    rules: Sequence[Rule]
    weights: Array  # Rules × tags.
    name_trust: Mapping[str, NameTrust]  # By kind.
    # The kinds that mostly the tagged images have. To use them there would flatter the measures.
    hidden: Sequence[str] = ()

    def probabilities(self, pixels: Array, neighbours: FactNeighbours, is_tagged: Mask) -> Array:
        """`pixels` and the result are images × tags."""
        names = (
            (trust, self._matches(kind, neighbours, is_tagged)) for kind, trust in self.name_trust.items()
        )
        return mixed(pixels, self._votes(neighbours), names)

    def deciding_weights(self, recurring_only: bool = False) -> Array:
        """For each tag, how far the facts decide it in the place of the pixels, from 0 to 1."""
        chosen = [rule.decides and (rule.fallback < 1 or not recurring_only) for rule in self.rules]
        by_rules = self.weights[np.array(chosen, bool)].sum(axis=0)
        return np.max([by_rules, *(trust.mismatch for trust in self.name_trust.values())], axis=0)

    def follows(self, tag_id: int) -> dict[str, float]:
        """The fraction of a tag that the pixels and each kind of fact account for, with the most first."""
        fractions = {PIXELS: 1.0}
        for rule, weight in zip(self.rules, self.weights[:, tag_id].tolist(), strict=True):
            fractions[rule.kind] = fractions.get(rule.kind, 0) + weight * (rule.decides or rule.pull)
            fractions[PIXELS] -= weight * (rule.decides or rule.pull)
        for kind, trust in self.name_trust.items():
            by_name = float(trust.mismatch[tag_id])
            fractions = {other: (1 - by_name) * fraction for other, fraction in fractions.items()}
            fractions[kind] = fractions.get(kind, 0) + by_name
        in_order = sorted(fractions.items(), key=lambda entry: -entry[1])
        return {kind: round(fraction, 2) for kind, fraction in in_order if fraction >= 0.005}

    def causes(self, neighbours: FactNeighbours, is_tagged: Mask, tag_id: int, tag: str) -> list[str]:
        """Say in words what the facts of one image do to a tag."""
        causes = []
        for kind, trust in reversed(list(self.name_trust.items())):
            match = self._matches(kind, neighbours, is_tagged)[0, tag_id]
            if match and (trust.match if match > 0 else trust.mismatch)[tag_id] >= _MIN_WEIGHT_OF_A_CAUSE:
                causes.append("not " * int(match < 0) + FACT_KINDS[kind].matched.format(tag))
        weights = self.weights[:, tag_id] * [rule.decides for rule in self.rules]
        kinds = np.array([rule.kind for rule in self.rules])
        rows = np.argsort(-weights)[: np.count_nonzero(weights)].tolist()
        rules = (
            self.rules[row] for row in rows if weights[kinds == kinds[row]].sum() >= _MIN_WEIGHT_OF_A_CAUSE
        )
        causes += islice(filter(None, (self._cause_of(rule, neighbours, tag_id, tag) for rule in rules)), 1)
        return causes

    def _cause_of(self, rule: Rule, neighbours: FactNeighbours, tag_id: int, tag: str) -> str:
        """Give "" where the rule leaves the image to its pixels."""
        kind, labels = kind_named(rule.kind), self.references.labels.only(slice(None), np.array([tag_id]))
        is_example = labels.examples.toarray()[:, 0] > 0
        for verb, is_counted in (("tagged", is_example), ("did not tag", labels.known()[:, 0])):
            for tried in filter(None, (kind, kind.stand_in)):
                positions, distances = neighbours.by(tried)[0]
                if len(near := distances[is_counted[positions] & (distances <= tried.reaches[rule.reach])]):
                    count = (
                        f"{len(near)}{' or more' * (len(near) == NEIGHBOURS)} photo{'s' * (len(near) > 1)}"
                    )
                    return f"{tried.relation(float(np.median(near)))} {count} that you {verb} {tag}"
        state = "unlike that of" if neighbours.by(kind)[1][0] else "unknown, so it cannot be compared with"
        counts_against = kind.recurs or self.follows(tag_id).get(kind.name, 0) > 0.5  # As in a new event.
        return f"its {kind.name} is {state} the photos that you tagged {tag}" * counts_against

    def _votes(self, neighbours: FactNeighbours) -> Iterator[tuple[Rule, Ids, Array, Vote]]:
        for rule, weights in zip(self.rules, self.weights, strict=True):
            tag_ids, nearest = np.flatnonzero(weights), neighbours.within(kind_named(rule.kind), rule.reach)
            voters = self.references.labels.only(slice(None), tag_ids)
            yield rule, tag_ids, weights[tag_ids], Vote.of(*nearest, voters)

    def _matches(self, kind: str, neighbours: FactNeighbours, is_tagged: Mask) -> Array:
        tag_ids, matcher = self._matchers[kind]
        matches = np.zeros((len(neighbours.facts), len(self.names)), np.int8)
        matches[:, tag_ids] = matcher.matches(neighbours.facts)
        return matches * ~(is_tagged[:, None] & (kind in self.hidden))

    @cached_property
    def _matchers(self) -> dict[str, tuple[Ids, NameMatcher]]:
        """By kind: the tags whose names are trusted at all, and their matcher."""
        trusted = {kind: np.flatnonzero(np.any(trust, axis=0)) for kind, trust in self.name_trust.items()}
        return {
            kind: (tag_ids, matcher([self.names[tag_id] for tag_id in tag_ids.tolist()]))
            for kind, tag_ids in trusted.items()
            if (matcher := FACT_KINDS[kind].matcher)
        }
