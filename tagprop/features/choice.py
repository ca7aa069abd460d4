"""Which descriptors the settings choose."""

from tagprop.descriptors import paper
from tagprop.errors import InputError, unknown
from tagprop.features.encoders.protocol import short_name
from tagprop.features.encoders.registry import chosen_models, presets
from tagprop.features.faces.models import face_files
from tagprop.model.variants import NAME_VARIANT
from tagprop.settings import DEFAULT_FACES, NONE, Remembered
from tagprop.sources.tables.inria import InriaSet
from tagprop.sources.tables.vectors import VectorFile, open_vectors

PAPER, FAST = "paper", "fast"


def set_names() -> list[str]:
    """List the names in the setting `descriptors` that each stand for several descriptors."""
    return [PAPER, *presets()]


def check_choice(settings: Remembered) -> None:
    """Refuse names that clash or are unknown, an empty choice, and descriptors that lack their images."""
    models = chosen_models(settings)
    added = [*settings.vectors, *settings.functions, *map(short_name, models)]
    for name in added:
        is_repeated = added.count(name) > 1 or name.removesuffix("-patches") in set(added) - {name}
        if name in (*set_names(), *paper.KINDS) or is_repeated:
            raise InputError(f"The descriptor name {name!r} is taken. Give yours another.")
    for name in settings.descriptors:
        if name not in (*set_names(), *paper.KINDS, *added, *models):
            raise unknown("descriptor", name, [*set_names(), NONE, *paper.KINDS, *added])
    if not paper_names(settings) and not added:
        raise InputError("There is no descriptor to compare images by. Choose some, or give --vectors.")
    if settings.faces and not (settings.images and settings.variant == NAME_VARIANT):
        raise InputError(f"--faces needs a folder of images, and the variant {NAME_VARIANT}.")
    if settings.faces and settings.faces != DEFAULT_FACES:
        face_files(settings.faces)
    needs_pixels = settings.functions or models or (paper_names(settings) and not settings.inria)
    if needs_pixels and not settings.images:
        raise InputError("Name the folder of images, or pass `--descriptors none` to use only your vectors.")


def paper_names(settings: Remembered) -> list[str]:
    """List the paper's descriptors that the settings choose, in a fixed order."""
    return [name for name in paper.KINDS if name in settings.descriptors or PAPER in settings.descriptors]


def needs_codebooks(settings: Remembered) -> bool:
    families = {paper.KINDS[name].family for name in paper_names(settings)}
    return bool(settings.images) and paper.VISUAL_WORDS in families


def vector_files(settings: Remembered) -> dict[str, VectorFile]:
    """Open the ready-made descriptors: the user's, and the paper's authors' where there are no images."""
    published = paper_names(settings) if not settings.images else []
    files: dict[str, VectorFile] = {name: InriaSet(settings.inria or "").vectors(name) for name in published}
    return files | {name: open_vectors(spec) for name, spec in sorted(settings.vectors.items())}
