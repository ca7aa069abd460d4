"""The predict stage, in which the head is calibrated before anything is proposed."""

import numpy as np

from tagprop.jobs.base_version import examples_key
from tagprop.jobs.context import Context
from tagprop.jobs.predict.proposing import write_proposals
from tagprop.jobs.predict.voting import write_votes
from tagprop.scoring.calibration.event_votes import hold_out_events
from tagprop.scoring.calibration.events import assign_events, in_new_event
from tagprop.scoring.calibration.fitting import calibration_inputs, fit_calibration
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.heads.registry import open_head
from tagprop.store.artifacts.model import FittedCalibration
from tagprop.store.artifacts.votes import Corrections
from tagprop.store.manifest import Manifest


def predict(context: Context, draft: Manifest) -> Manifest:
    store, cluster = context.store, context.cluster
    head = open_head(hold_out_events(cluster, open_head(assign_events(context.open(draft)))))
    catalog, digest = head.snapshot.catalog, head.summary.digest
    inputs = digest, draft.search_key(), examples_key(head.snapshot), *calibration_inputs(head.snapshot)
    calibration = store.artifact_for(FittedCalibration, *inputs)
    if not calibration.is_whole():
        calibration.seal(0, fit_calibration(cluster, head))
    snapshot = head.snapshot.holding(calibration).holding(write_votes(cluster, head, context.previous))

    if checks := catalog.checks:
        are_new = in_new_event(snapshot, np.unique([check.image_id for check in checks]))
        corrections = store.artifact_for(Corrections, calibration.name, checks, are_new)
        if not corrections.is_whole():
            corrections.seal(0, Calibration.of_run(open_head(snapshot)).correction)
        snapshot = snapshot.holding(corrections)
    return snapshot.holding(write_proposals(cluster, snapshot, context.previous)).manifest
