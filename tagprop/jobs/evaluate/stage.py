"""The evaluate stage: the measures and baselines, the reliability, and what the search lost."""

from tagprop.jobs.context import Context
from tagprop.jobs.evaluate.baselines import compare_with_baselines
from tagprop.jobs.evaluate.measuring import measure
from tagprop.jobs.evaluate.reliability import check_calibration
from tagprop.jobs.evaluate.search_loss import NOTABLE_LOSS, estimate_loss
from tagprop.jobs.evaluate.text_search_loss import estimate_text_loss
from tagprop.query.status.advice import warnings_of
from tagprop.store.artifacts.evaluation import Evaluation, SearchLoss, TextSearchLoss
from tagprop.store.artifacts.model import TagNames
from tagprop.store.artifacts.votes import HeldOutVotes
from tagprop.store.manifest import Manifest
from tagprop.views.pages import search_loss, text_search_loss


def evaluate(context: Context, draft: Manifest) -> Manifest:
    cluster, journal = context.cluster, context.journal
    snapshot = measure(cluster, context.open(draft))
    if draft.query_index and TagNames in snapshot:
        snapshot = estimate_text_loss(cluster, snapshot)
        journal.note(text_search_loss(snapshot[TextSearchLoss].summary))
    if HeldOutVotes not in snapshot:
        return snapshot.manifest
    snapshot = compare_with_baselines(cluster, check_calibration(cluster, snapshot))
    for warning in warnings_of(snapshot):
        journal.warn(warning)
    if draft.neighbour_index:
        snapshot = estimate_loss(cluster, snapshot)
        loss = snapshot[SearchLoss].summary
        if loss["loss_intervals"]["map"][0] > NOTABLE_LOSS:
            journal.warn(f"{search_loss(loss)} `--search exact` avoids that.")
        else:
            journal.note(search_loss(loss))
    figures = snapshot[Evaluation].summary.measures.items()
    journal.record.measures = {name: value for name, value in figures if value is not None}
    return snapshot.manifest
