"""The table of proposals: a file for each range of ids, taken over from the last version where it can be."""

from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.cluster.mapping import Cluster
from tagprop.jobs.sharing import as_base
from tagprop.query.proposals.table import SCHEMA, Proposals
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.completeness import declared
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.votes import ProposalsSummary, ProposalTable, Votes
from tagprop.store.partitions import id_ranges
from tagprop.store.pieces import Part
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot


def write_proposals(cluster: Cluster, snapshot: Snapshot, earlier: Snapshot | None) -> ProposalTable:
    manifest, catalog, ranges = snapshot.manifest, snapshot.catalog, id_ranges(snapshot.catalog.ids)
    shared = manifest.calibration, manifest.corrections, declared(snapshot)
    keys = [
        fingerprint(
            shared,
            name,
            snapshot[Votes].key_of(rows),
            catalog.reviewed.done[rows],
            in_new_event(snapshot, rows),
        )
        for name, rows in zip(
            catalog.summary.partitions, (np.arange(span.start, span.stop) for span in ranges), strict=True
        )
    ]
    table = snapshot.store.artifact_for(ProposalTable, keys)
    if table.is_whole():
        return table
    if (base := as_base(snapshot, earlier, ProposalTable)) and (summary := base[ProposalTable].summary):
        written, finished = {key: number for number, key in enumerate(summary.keys)}, table.finished_parts()
        for number, key in enumerate(keys):
            if key in written and number not in finished:
                table.take_over(number, base[ProposalTable], written[key])
    propose = partial(_propose, open_head(snapshot))
    cluster.fill_from("predict-proposals", table, len(ranges), ranges.__getitem__, propose)
    table.seal(len(ranges), ProposalsSummary(keys=keys))
    return table


def _propose(head: Head, part: Part, row_range: slice) -> None:
    tables = Proposals(Scorer.of_run(head)).tables(row_range)
    ProposalTable.write_file(part, pa.concat_tables([SCHEMA.empty_table(), *tables]))
