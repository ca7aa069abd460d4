"""The evaluate stage: the measures, the reliability of the probabilities, and what the search lost."""

from tagprop.jobs.context import Context
from tagprop.jobs.evaluate.measuring import measure
from tagprop.jobs.evaluate.reliability import check_calibration
from tagprop.jobs.evaluate.search_loss import NOTABLE_LOSS, estimate_loss
from tagprop.store.artifacts.evaluation import Evaluation, SearchLoss
from tagprop.store.manifest import Manifest
from tagprop.views.pages import search_loss


def evaluate(context: Context, draft: Manifest) -> Manifest:
    cluster, journal = context.cluster, context.journal
    snapshot = check_calibration(cluster, measure(cluster, context.open(draft)))
    if draft.search_index:
        snapshot = estimate_loss(cluster, snapshot)
        loss = snapshot[SearchLoss].summary
        if loss["loss_intervals"]["map"][0] > NOTABLE_LOSS:
            journal.warn(f"{search_loss(loss)} `--search exact` avoids that.")
        else:
            journal.note(search_loss(loss))
    journal.record.measures = snapshot[Evaluation].summary.measures
    return snapshot.manifest
