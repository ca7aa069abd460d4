"""The descriptors of a run's encoders. A store stays with the revision of a model that it began with."""

from functools import partial

from tagprop.features.agreement import trial_of
from tagprop.features.encoders.protocol import Encoder
from tagprop.features.encoders.registry import ENCODERS, chosen_models
from tagprop.features.recipes import encoder_descriptors, encoder_recipe
from tagprop.jobs.context import Context
from tagprop.store.manifest import Descriptor, Manifest, Provenance


def with_encoders(context: Context, draft: Manifest) -> Manifest:
    """The draft with the descriptors of the chosen models, in place of those of any others."""
    planned = [
        descriptor
        for model, encoder in chosen_models(context.settings).items()
        for descriptor in _of_model(context, draft, encoder, model)
    ]
    recipes = {descriptor.recipe for descriptor in planned}
    draft = draft.changed(
        descriptors=[descriptor for descriptor in draft.descriptors if not descriptor.encoder] + planned,
        provenance={recipe: known for recipe, known in draft.provenance.items() if recipe in recipes},
    )
    return draft if recipes <= _published_recipes(context) else with_trials(context, draft)


def with_trials(context: Context, draft: Manifest) -> Manifest:
    """The draft with the vector that each of its encoders must agree on before it describes an image."""
    provenance = dict(draft.provenance)
    for descriptor in draft.descriptors:
        known = provenance.get(descriptor.recipe, Provenance())
        if descriptor.encoder and not known.trial:
            task = partial(trial_of, ENCODERS[descriptor.source])
            [trial] = context.cluster.for_encoders().map("scan-model", task, [descriptor.encoder])
            provenance[descriptor.recipe] = known.changed(trial=trial)
    return draft.changed(provenance=provenance)


def _published_recipes(context: Context) -> set[str]:
    return set(context.previous.manifest.recipes() if context.previous else ())


def _of_model(context: Context, draft: Manifest, encoder: Encoder, model: str) -> list[Descriptor]:
    stored = [old for old in draft.descriptors if old.encoder and old.encoder.model == model]
    revision = (
        stored[0].encoder.revision if stored and stored[0].encoder and not context.settings.refit else None
    )
    if revision:
        encoder.check_revision(model, revision)
        if stored[0].recipe == encoder_recipe(encoder, model, revision):
            return stored
    # On a worker, so that the driver needs no runtime for the model.
    task = partial(encoder_descriptors, encoder, model)
    planned = context.cluster.for_encoders().map("scan-model", task, [revision])[0]
    scales = {(old.name, old.recipe): old.scale for old in draft.descriptors}
    return [new.changed(scale=scales.get((new.name, new.recipe))) for new in planned]
