"""Stages take values and give values."""

from dataclasses import replace

import pytest

from helpers import QUICK, assert_same_scores, scores
from tagprop import Settings
from tagprop.cluster.observer import Observer
from tagprop.errors import RunError
from tagprop.jobs.journal import Journal
from tagprop.jobs.opening import first_draft, open_run
from tagprop.jobs.pipeline import STAGES, run_stages


def settings_of(collection, **more):
    collection.save_table()
    return Settings(images=collection.images, tags=collection.table, store=collection.store, **QUICK | more)


def test_a_stage_needs_only_its_manifest_and_leaves_that_as_it_was(collection, client, tmp_path):
    collection.run(store=tmp_path / "usual", search="approximate")
    with open_run(settings_of(collection, search="approximate"), Observer(), client) as opened:
        draft = first_draft(opened)
        for name, stage in STAGES.items():
            context = replace(opened, journal=Journal(opened.store, Observer()))
            given = draft.model_copy(deep=True)
            following = stage(context, given)
            assert given == draft, name
            assert stage(context, given) == following, name  # As when Prefect tries it again.
            draft = following
    assert_same_scores(scores(collection.store), scores(tmp_path / "usual"))
    assert not (collection.store / "scratch").exists()


class Hiding(Observer):
    """Takes some files away while the codebooks are fitted."""

    def __init__(self, paths):
        self.paths, self.warnings = paths, []

    def stage(self, name):
        for path in self.paths:
            if name == "codebooks":
                path.rename(path.with_suffix(".away"))
            elif name == "describe":
                path.with_suffix(".away").rename(path)

    def warn(self, text):
        self.warnings.append(text)


@pytest.mark.slow
def test_codebooks_that_missed_some_images_say_so_and_a_refit_uses_them(collection, client, tmp_path):
    collection.run(descriptors="harris-hue", store=tmp_path / "whole")
    observer = Hiding([collection.images / name for name in collection.names("train")[:10]])
    with open_run(settings_of(collection, descriptors="harris-hue"), observer, client) as context:
        run_stages(context)
    assert any("10 (" in text and "--refit" in text for text in observer.warnings)
    assert scores(collection.store) != pytest.approx(scores(tmp_path / "whole"), abs=0.01)
    assert collection.run(refit=True, allow_worse=True)["described"] == 60
    assert_same_scores(scores(collection.store), scores(tmp_path / "whole"))


def test_codebooks_are_not_fitted_on_a_remnant_of_their_sample(collection, client):
    observer = Hiding([collection.images / name for name in collection.names("train")[:30]])
    with (
        pytest.raises(RunError, match=r"Most of the images .* could not be read.*30 \("),
        open_run(settings_of(collection, descriptors="harris-hue"), observer, client) as context,
    ):
        run_stages(context)
    assert not list(collection.store.glob("pieces/codebooks-*"))
