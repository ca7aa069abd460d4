"""The table of proposals: a file for each partition, taken over from the last version where it can be."""

from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.cluster.mapping import Cluster
from tagprop.jobs.base_version import as_base
from tagprop.query.proposals.table import SCHEMA, Proposals
from tagprop.scoring.calibration.events import has_events, in_new_event
from tagprop.scoring.completeness import declared
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.layers import ids_in
from tagprop.store.artifacts.votes import ProposalsSummary, ProposalTable, Votes
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot


def write_proposals(cluster: Cluster, snapshot: Snapshot, last: Snapshot | None) -> ProposalTable:
    id_ranges = snapshot.catalog.partition_ranges()
    keys = _keys(snapshot, id_ranges)
    table = snapshot.store.artifact_for(ProposalTable, keys)
    if table.is_whole():
        return table
    if base := as_base(snapshot, last, ProposalTable):
        written = {key: number for number, key in enumerate(base[ProposalTable].summary.keys)}
        finished = table.finished_outputs()
        for number, key in enumerate(keys):
            if key in written and number not in finished:
                table.take_over(number, base[ProposalTable], written[key])
    propose = partial(_propose, open_head(snapshot))
    cluster.fill_from("predict-proposals", table, list(id_ranges.values()), propose)
    table.seal(len(keys), ProposalsSummary(keys=keys))
    return table


def _keys(snapshot: Snapshot, id_ranges: dict[str, IdRange]) -> list[str]:
    """For each partition, a fingerprint of all that its proposals follow from."""
    shared = snapshot.manifest.calibration, snapshot.manifest.corrections, declared(snapshot)
    oldest, *later = snapshot[Votes].layers
    ids_by_layer, keys = {layer.name: ids_in([layer]) for layer in later}, []
    for partition, id_range in id_ranges.items():
        bounds = [id_range.first, id_range.stop]
        layers = [name for name, ids in ids_by_layer.items() if np.diff(np.searchsorted(ids, bounds))]
        are_new = has_events(snapshot) and in_new_event(snapshot, snapshot.catalog.ids_in(id_range))
        keys.append(fingerprint(shared, partition, oldest.name, layers, are_new))
    return keys


def _propose(head: Head, output: TaskOutput, id_range: IdRange) -> None:
    tables = Proposals(Scorer.of_run(head)).tables(id_range)
    ProposalTable.write_file(output, pa.concat_tables([SCHEMA.empty_table(), *tables]))
