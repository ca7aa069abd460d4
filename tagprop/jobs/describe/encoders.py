"""Planning the encoders' descriptors. A store stays with the revision that it began with."""

import numpy as np

from tagprop.errors import InputError
from tagprop.extraction import hugging_face as encoders
from tagprop.extraction.extractors import ENCODER, encoder_names
from tagprop.jobs.state import Run
from tagprop.store.manifest import Descriptor, EncoderModel
from tagprop.store.records import fingerprint


def encoder_descriptors(run: Run) -> list[Descriptor]:
    planned = []
    for model in encoder_names(run.settings):
        stored = [own for own in run.draft.descriptors if own.encoder and own.encoder.model == model]
        revision = stored[0].encoder.revision if stored and stored[0].encoder else None
        if revision and encoders.is_folder(model) and encoders.current_revision(model) != revision:
            raise InputError(encoders.changed_message(model))
        if not stored or stored[0].recipe != _recipe(model, revision):
            [stored] = run.cluster.map("describe-load", probe, [(model, revision)])
        planned += stored
    return planned


def _recipe(model: str, revision: str | None) -> str:
    return fingerprint(ENCODER, encoders.VERSION, encoders.short_name(model), revision)


def probe(wanted: tuple[str, str | None]) -> list[Descriptor]:
    """On a worker, so that the driver needs no PyTorch."""
    model, revision = wanted[0], wanted[1] or encoders.current_revision(wanted[0])
    encoder = encoders.load(model, revision)
    source = EncoderModel(model=model, revision=revision, side=encoder.side, reads_text=encoder.reads_text)
    return [
        Descriptor(
            name=name,
            source=ENCODER,
            recipe=_recipe(model, revision),
            length=vectors.shape[1],
            distance="cosine",
            histogram=None,
            encoder=source,
        )
        for name, vectors in encoder.embed([np.zeros((encoder.side, encoder.side, 3), np.uint8)]).items()
    ]
