"""The descriptors of a run's encoders. A store stays with the revision of a model that it began with."""

from functools import partial

from tagprop.features.agreement import trial_of
from tagprop.features.config_hashes import encoder_config_hash, encoder_descriptors
from tagprop.features.encoders.protocol import Encoder
from tagprop.features.encoders.registry import ENCODERS, chosen_models
from tagprop.features.faces.describing import plan_faces
from tagprop.features.regions import plan_regions
from tagprop.jobs.context import Context
from tagprop.settings import DEFAULT_FACES
from tagprop.store.manifest import FACES, Descriptor, Manifest, Provenance


def with_encoders(context: Context, draft: Manifest) -> Manifest:
    """The draft with the descriptors and items of the chosen models, in place of those of any others."""
    planned = [
        descriptor
        for model, encoder in chosen_models(context.settings).items()
        for descriptor in _of_model(context, draft, encoder, model)
    ]
    config_hashes = {descriptor.config_hash for descriptor in planned}
    draft = draft.changed(
        descriptors=[descriptor for descriptor in draft.descriptors if not descriptor.encoder] + planned,
        items=plan_regions(context.settings, planned) + _of_faces(context, draft, planned),
        provenance={
            config_hash: known
            for config_hash, known in draft.provenance.items()
            if config_hash in config_hashes
        },
    )
    published = context.previous.manifest.config_hashes() if context.previous else ()
    return draft if config_hashes.issubset(published) else with_trials(context, draft)


def with_trials(context: Context, draft: Manifest) -> Manifest:
    """The draft with the vector that each of its encoders must agree on before it describes an image."""
    provenance = dict(draft.provenance)
    for descriptor in draft.descriptors:
        known = provenance.get(descriptor.config_hash, Provenance())
        if descriptor.encoder and not known.trial:
            task = partial(trial_of, ENCODERS[descriptor.source])
            [trial] = context.cluster.for_encoders().map("scan-model", task, [descriptor.encoder])
            provenance[descriptor.config_hash] = known.changed(trial=trial)
    return draft.changed(provenance=provenance)


def _of_model(context: Context, draft: Manifest, encoder: Encoder, model: str) -> list[Descriptor]:
    stored = [old for old in draft.descriptors if old.encoder and old.encoder.model == model]
    revision = (
        stored[0].encoder.revision if stored and stored[0].encoder and not context.settings.refit else None
    )
    if revision:
        encoder.check_revision(model, revision)
        if stored[0].config_hash == encoder_config_hash(encoder, model, revision):
            return stored
    # On a worker, so that the driver needs no runtime for the model.
    task = partial(encoder_descriptors, encoder, model)
    planned = context.cluster.for_encoders().map("scan-model", task, [revision])[0]
    scales = {(old.name, old.config_hash): old.scale for old in draft.descriptors}
    return [new.changed(scale=scales.get((new.name, new.config_hash))) for new in planned]


def _of_faces(context: Context, draft: Manifest, planned: list[Descriptor]) -> list[Descriptor]:
    """A store stays with the default models that it began with. It follows the files in a folder."""
    source, stored = context.settings.faces, draft.item(FACES)
    if not source:
        return []
    if source != DEFAULT_FACES:
        return [plan_faces(planned, source)]
    if stored and stored.encoder and stored.encoder.model == source and not context.settings.refit:
        return [stored]
    return context.cluster.for_encoders().map("scan-model", partial(plan_faces, planned), [source])
