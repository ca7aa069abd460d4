"""The train stage: the variant's head is fitted, unless the last fit still serves."""

from tagprop.catalog.changes import changed_examples, has_new_test_images
from tagprop.cluster.mapping import Cluster
from tagprop.jobs.context import Context
from tagprop.jobs.people_notes import tell_of_people
from tagprop.jobs.planning.beginning import unscored_words
from tagprop.model.variants import VARIANTS
from tagprop.scoring.faces.fitting import learn_people
from tagprop.scoring.head import Fitting
from tagprop.scoring.heads.registry import head_of, open_head
from tagprop.scoring.tag_names import read_names
from tagprop.store.artifacts.model import FittedModel, ModelSummary
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.manifest import Manifest
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot


def train(context: Context, draft: Manifest) -> Manifest:
    settings, previous = context.settings, context.previous
    latest = context.store.latest()  # An early version lends its names' vectors too.
    snapshot = read_names(context.cluster, context.open(draft), context.open(latest) if latest else None)
    if unscored := unscored_words(settings, snapshot):
        context.journal.warn(unscored)
    snapshot = learn_people(context.cluster, snapshot)
    n_neighbours = min(settings.neighbours, snapshot.catalog.n_training)
    last = previous if previous and _is_same_kind(previous, draft, settings.variant, n_neighbours) else None
    if last and settings.retrain_after and _still_serves(last, snapshot):
        changed = last.manifest.changed_since_training + len(changed_examples(last.catalog, snapshot.catalog))
        if changed < settings.retrain_after * last[FittedModel].summary.n_images:
            context.journal.note(
                f"The model is kept: {changed:,} examples have changed since it was trained."
            )
            return snapshot.manifest.changed(model=last.manifest.model, changed_since_training=changed)
    snapshot, context.journal.record.trained = fit_model(
        context.cluster, snapshot, settings.variant, n_neighbours, last
    )
    if context.journal.record.trained:
        tell_of_people(context, snapshot)
    if not open_head(snapshot).learnt().converged:
        context.journal.warn("Training stopped at its limit of steps before it converged.")
    return snapshot.manifest


def _is_same_kind(earlier: Snapshot, draft: Manifest, variant: str, n_neighbours: int) -> bool:
    if not (
        earlier.manifest.space() == draft.space()
        and earlier.manifest.is_current(FittedModel)
        and earlier.has_whole(FittedModel, Catalog)
    ):
        return False
    summary = earlier[FittedModel].summary
    has_its_head = isinstance(open_head(earlier), head_of(variant))
    return has_its_head and (summary.parameters["variant"], summary.n_neighbours) == (variant, n_neighbours)


def _still_serves(last: Snapshot, later: Snapshot) -> bool:
    """A model needs its vocabulary. It must not be measured on a new test image, which it may have learnt."""
    catalog = later.catalog
    return (
        last.catalog.vocabulary == catalog.vocabulary
        and not has_new_test_images(last.catalog, catalog)
        and open_head(last).still_serves(later)
    )


def fit_model(
    cluster: Cluster, snapshot: Snapshot, variant: str, n_neighbours: int, last: Snapshot | None = None
) -> tuple[Snapshot, bool]:
    """The snapshot with a model on each image's first neighbours, and whether that had to be trained."""
    catalog, head = snapshot.catalog, head_of(variant)
    if head.reads_names:
        snapshot = learn_people(cluster, read_names(cluster, snapshot, last))

    def model_for(version: Snapshot) -> FittedModel:
        inputs = version.manifest.search_key(), version.catalog.training_key, variant, n_neighbours
        return version.store.artifact_for(FittedModel, *inputs, *head.further_inputs(version))

    model = model_for(snapshot)
    may_be_converted = last and not last.manifest.changed_since_training and not model.is_whole()
    if last and may_be_converted and model_for(last) == model:
        model = last[FittedModel]  # A converted model is not named by its inputs.
    snapshot = snapshot.holding(model)
    if model.is_whole():
        return snapshot, False
    output = model.output(0)
    fitting = Fitting(cluster, snapshot, VARIANTS[variant], n_neighbours, output, last)
    parameters = {"variant": variant, "head": head.name, **head.fit(fitting)}
    output.finish()
    summary = ModelSummary(
        parameters=parameters,
        digest=fingerprint(parameters, n_neighbours, output.checksums),
        n_neighbours=n_neighbours,
        n_images=catalog.n_training,
    )
    model.seal(len(model.finished_outputs()), summary)
    return snapshot, True
