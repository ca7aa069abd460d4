"""The predict stage: the probabilities, every image's votes, and a table of proposals."""

from dataclasses import asdict
from functools import partial

import pyarrow as pa

from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.heads.completeness import declared
from tagprop.heads.head import Head
from tagprop.heads.probabilities import Probabilities
from tagprop.heads.registry import open_head
from tagprop.jobs.context import Context
from tagprop.query.proposals import SCHEMA, Proposals
from tagprop.query.standing import Standing
from tagprop.store.artifacts.model import FittedCalibration
from tagprop.store.artifacts.votes import AllVotesSummary, Corrections, ProposalTable, Votes, bands
from tagprop.store.manifest import Manifest
from tagprop.store.pieces import Part


def predict(context: Context, draft: Manifest) -> Manifest:
    store, cluster, head = context.store, context.cluster, open_head(context.open(draft))
    catalog, digest, chunking = head.snapshot.catalog, head.summary.digest, bands(head.snapshot.blocks)

    calibration = store.artifact_for(
        FittedCalibration, digest, draft.search_key(), catalog.training_key, *head.calibration_inputs()
    )
    if not calibration.is_whole():
        calibration.seal(0, head.calibrate(cluster))

    votes = store.artifact_for(Votes, digest, head.snapshot.images_key, catalog.training_key)
    if not votes.is_whole():
        cluster.fill("predict-votes", votes, len(chunking), partial(head.write_band, votes))
        summary = AllVotesSummary(
            rows=chunking.rows,
            block_rows=chunking.block_rows,
            n_tags=len(catalog.vocabulary),
            has_originals=True,
        )
        votes.seal(len(chunking), summary)

    snapshot = head.snapshot.holding(calibration).holding(votes)
    if checks := catalog.reviewed.checks:
        corrections = store.artifact_for(Corrections, votes.name, calibration.name, checks)
        if not corrections.is_whole():
            corrections.seal(0, asdict(Probabilities.of_run(open_head(snapshot)).correction))
        snapshot = snapshot.holding(corrections)

    proposals = store.artifact_for(
        ProposalTable, votes.name, calibration.name, draft.catalog, declared(snapshot)
    )
    if not proposals.is_whole():
        cluster.fill("predict-proposals", proposals, len(chunking), partial(_propose, open_head(snapshot)))
        proposals.seal(len(chunking), None)
    return snapshot.holding(proposals).manifest


def _propose(head: Head, part: Part) -> None:
    proposals = Proposals(Standing.of_run(head), TAGS_PER_IMAGE)
    ProposalTable.write_band(part, pa.concat_tables([SCHEMA.empty_table(), *proposals.band(part.number)]))
