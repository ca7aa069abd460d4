"""Which descriptors a run makes. A store stays with the revision of an encoder's model that it began with."""

from functools import partial

from tagprop.extraction.encoders.protocol import Encoder
from tagprop.extraction.encoders.registry import chosen_models
from tagprop.extraction.recipes import encoder_descriptors, encoder_recipe, pixel_descriptors
from tagprop.jobs.context import Context
from tagprop.store.manifest import Descriptor, Manifest


def plan_descriptors(context: Context, draft: Manifest, ready_made: list[Descriptor]) -> list[Descriptor]:
    """A descriptor that is made and compared as before keeps its scale."""
    planned = pixel_descriptors(context.settings, context.open(draft).codebooks())
    for model, encoder in chosen_models(context.settings).items():
        planned += _of_model(context, draft, encoder, model)
    scales = {(old.name, old.recipe, old.distance): old.scale for old in draft.descriptors}
    return [
        new.changed(scale=scales.get((new.name, new.recipe, new.distance))) for new in planned + ready_made
    ]


def _of_model(context: Context, draft: Manifest, encoder: Encoder, model: str) -> list[Descriptor]:
    stored = [old for old in draft.descriptors if old.encoder and old.encoder.model == model]
    revision = stored[0].encoder.revision if stored and stored[0].encoder else None
    if revision:
        encoder.check_revision(model, revision)
        if stored[0].recipe == encoder_recipe(encoder, model, revision):
            return stored
    # On a worker, so that the driver needs no runtime for the model.
    return context.cluster.map("describe-load", partial(encoder_descriptors, encoder, model), [revision])[0]
