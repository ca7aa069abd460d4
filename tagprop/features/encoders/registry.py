"""The encoders, and which of them the setting `descriptors` asks for."""

from tagprop.features.encoders.fast.encoder import Fast
from tagprop.features.encoders.hugging_face import HuggingFace
from tagprop.features.encoders.protocol import Encoder
from tagprop.registry import Registry
from tagprop.settings import Remembered

ENCODERS: Registry[Encoder] = Registry("encoder", HuggingFace(), Fast())


def presets() -> list[str]:
    return [preset for encoder in ENCODERS.values() for preset in encoder.presets]


def chosen_models(settings: Remembered) -> dict[str, Encoder]:
    """Map each model that the settings name, in a fixed order, to the last encoder that can run it."""
    models: dict[str, Encoder] = {}
    for name in settings.descriptors:
        for encoder in ENCODERS.values():
            models |= dict.fromkeys([name] if encoder.runs(name) else encoder.presets.get(name, ()), encoder)
    return dict(sorted(models.items()))
