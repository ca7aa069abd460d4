"""The predict stage: every image's votes, and a Parquet table of proposals for those not trained on."""

from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.heads.calibration import calibrate
from tagprop.heads.voter import Voter
from tagprop.jobs.state import Run
from tagprop.model.calibration import remoteness
from tagprop.query.proposals import SCHEMA, Proposals
from tagprop.store.arrays import write_block
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import bands, votes_summary, write_votes


def predict(run: Run) -> None:
    run.draft = calibrate(run.cluster, run.snapshot).manifest
    snapshot, catalog = run.snapshot, run.snapshot.catalog
    chunking = bands(snapshot.array("neighbours", "ids").chunking)
    votes = run.store.piece_for(
        "votes", snapshot.summary("model")["digest"], run.draft.neighbours, catalog.training_key
    )
    if not votes.is_whole():
        run.cluster.fill("predict-votes", votes, len(chunking), partial(_vote, snapshot))
        votes.seal(len(chunking), votes_summary(chunking, len(catalog.vocabulary)))
    run.draft.votes = votes.name
    proposals = run.store.piece_for("proposals", votes.name, run.draft.calibration, run.draft.catalog)
    if not proposals.is_whole():
        run.cluster.fill("predict-proposals", proposals, len(chunking), partial(_propose, snapshot))
        proposals.seal(len(chunking))
    run.draft.proposals = proposals.name


def _vote(snapshot: Snapshot, part: Part) -> None:
    chunking = bands(snapshot.array("neighbours", "ids").chunking)
    rows, voter, count = chunking.rows_of(part.number), Voter(snapshot), snapshot.summary("model")["count"]
    votes, remote = [], []
    for block in snapshot.by_block(rows):
        neighbourhoods = snapshot.neighbourhoods(block, count)
        votes.append(voter.of_rows(block, neighbourhoods))
        remote.append(remoteness(neighbourhoods))
    write_block(part, "remoteness", np.concatenate(remote), chunking)
    write_votes(part, votes, rows)


def _propose(snapshot: Snapshot, part: Part) -> None:
    tables = [SCHEMA.empty_table(), *Proposals(snapshot, TAGS_PER_IMAGE).block(part.number)]
    part.write_table(f"table/{part.number:06}.parquet", pa.concat_tables(tables))
