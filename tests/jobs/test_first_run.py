"""What a new store begins with where little is named: its descriptors, and the built-in list of words."""

import shlex

import pytest

import tagprop
from helpers import in_process, sidecar
from tagprop import InputError, Settings
from tagprop.cluster.observer import Observer
from tagprop.cluster.on_dask import DaskCluster
from tagprop.features.encoders.fast import encoder
from tagprop.jobs import pipeline
from tagprop.jobs.dry_run.estimate import estimate
from tagprop.jobs.opening import open_run
from tagprop.jobs.planning.resolving import default_descriptors, resolve
from tagprop.jobs.scan.words import uses_everyday_words
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.word_list import read_everyday_words
from tagprop.store.catalog.catalog import CatalogSummary
from things import Things

EVERYDAY = {word.keyword[-1] for word in read_everyday_words()}


class Notes(Observer):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += f"{text}\n"


def test_the_list_has_a_few_hundred_distinct_plain_words():
    words = read_everyday_words()
    assert 200 < len(words) == len({tag_key(word.keyword[-1]) for word in words}) < 500
    assert all(len(word.keyword) == 1 and not word.synonyms for word in words)


@pytest.mark.parametrize(
    ("given", "descriptors", "variant", "reason"),
    [
        ({}, ["fast"], "sigma-kernel", "1.5 GB"),
        ({"tags": "tags.csv"}, ["fast"], "sigma-kernel", "is installed"),
        ({"variant": "sigma-kernel"}, ["fast"], "sigma-kernel", "is installed"),
        ({"variant": "ml"}, ["paper"], "ml", "ml is one of its variants"),
        ({"experiment": "results"}, ["paper"], "sigma-ml", "experiments"),
        ({"inria": "corel5k"}, ["paper"], "sigma-ml", "experiments"),
        ({"vectors": {"own": {"file": "own.npy", "distance": "l2"}}}, ["paper"], "sigma-ml", "your own"),
        (
            {"functions": {"f": {"function": "a:b", "version": 1, "distance": "l2"}}},
            ["paper"],
            "sigma-ml",
            "own",
        ),
        ({"descriptors": "paper"}, ["paper"], "sigma-ml", ""),
    ],
)
def test_the_descriptors_of_a_new_store(tmp_path, given, descriptors, variant, reason):
    given = Settings(images=tmp_path, store=tmp_path / "store", **given)
    settings, line = resolve(given)[0], default_descriptors(given)[1]
    assert (settings.descriptors, settings.variant) == (descriptors, variant)
    assert reason in line and bool(line) == bool(reason)


def test_without_the_extra_a_new_store_has_the_papers_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "find_spec", lambda name: None)
    given = Settings(images=tmp_path, store=tmp_path / "store")
    assert resolve(given)[0].descriptors == ["paper"]
    assert 'is not installed: pip install ".[fast]"' in default_descriptors(given)[1]


def test_so_it_has_where_one_worker_lacks_the_extra(tmp_path, dask_client):
    given, cluster = (
        Settings(images=tmp_path, store=tmp_path / "store"),
        DaskCluster(dask_client, Observer(), 60),
    )
    assert resolve(given, cluster)[0].descriptors == ["fast"]

    def hide(is_hidden):
        from importlib.util import find_spec

        from tagprop.features.encoders.fast import encoder

        encoder.find_spec = (lambda name: None) if is_hidden else find_spec

    dask_client.run(hide, True, workers=list(dask_client.nthreads())[:1])
    try:
        with open_run(given, notes := Notes(), dask_client) as context:
            assert (context.settings.descriptors, context.settings.variant) == (["paper"], "sigma-ml")
    finally:
        dask_client.run(hide, False)
    assert "a worker lacks the extra" in notes.text


def test_a_store_keeps_its_descriptors_also_where_its_first_run_was_stopped(collection):
    def stop_once_described(name, work):
        if name == "neighbours":
            raise KeyboardInterrupt
        return work()

    collection.save_table()
    source = {"images": collection.images, "tags": collection.table, "store": collection.store}
    with (
        pytest.raises(KeyboardInterrupt),
        open_run(Settings(**source, descriptors="rgb"), Observer(), collection.client) as context,
    ):
        pipeline.run_stages(context, stop_once_described)
    assert resolve(Settings(**source))[0].descriptors == ["rgb"]
    assert resolve(Settings(**source, descriptors="fast"))[0].descriptors == ["fast"]
    assert tagprop.run(Settings(**source), collection.client).status()["last_run"]["described"] == 0
    assert resolve(Settings(**source))[0].descriptors == ["rgb"]
    assert default_descriptors(Settings(**source)) == ([], "")


@pytest.mark.parametrize(
    ("given", "had_list", "keywords", "n_images", "is_used"),
    [
        ({}, None, [], 100, True),
        ({}, None, [["stray"]], 100, True),
        ({}, None, [["Rex"]] * 9, 100, True),
        ({}, None, [["Rex"]] * 10, 100, False),
        ({}, None, [["dog"]] * 10, 100, False),
        ({}, None, [["Rex"]] * 4, 6, False),
        ({"exclude_tags": "to do"}, None, [["To do"]] * 50, 100, True),
        ({}, True, [["Dog", "beach"]] * 50, 100, True),
        ({}, True, [["dog", "Rex"]] * 10, 100, False),
        ({}, False, [["Rex"]], 100, False),
        ({}, False, [], 100, True),
        ({"tags": "tags.csv"}, True, [["dog"]], 100, False),
        ({"folder_tags": True}, None, [["Rome"]], 100, False),
        ({"vocabulary": "words.txt"}, True, [], 100, False),
        ({"variant": "ml"}, None, [], 100, False),
    ],
)
def test_when_the_list_is_used(given, had_list, keywords, n_images, is_used):
    settings = Settings(**{"images": "photos", "variant": "sigma-kernel"} | given)
    summary = CatalogSummary(
        vocabulary=[], parents={}, decoders="", n_decisions=0, has_everyday_words=bool(had_list)
    )
    earlier = None if had_list is None else summary
    assert uses_everyday_words(settings, True, earlier, keywords, n_images) == is_used


def test_the_list_outlasts_answers_and_gives_way_to_own_words_with_no_decision_lost(tmp_path, client):
    things = Things(tmp_path, client, 40)
    names = list(things.truth)

    def run(**settings):
        with open_run(Settings(store=things.store, **settings), notes := Notes(), client) as context:
            pipeline.run_stages(context)
        return notes.text, set(things.stored.vocabulary)

    def give_keywords(names, *keywords):
        for name in names:
            (things.images / f"{name}.xmp").write_bytes(sidecar(dc=keywords))

    give_keywords(names[:1], "stray")
    first = {"images": things.images, "descriptors": "things", "variant": "sigma-kernel"}
    assert estimate(Settings(store=things.store, **first)).sizes.n_tags == len(EVERYDAY) + 1
    notes, vocabulary = run(**first)
    assert "built-in list" in notes and vocabulary == EVERYDAY | {"stray"}
    assert all("castle" in things.truth[hit["path"]] for hit in things.stored.search(["castle"], 2))

    things.stored.rename("dog", "Hund")
    things.stored.decide([(name, "Hund", "accept") for name in names[1:15]])
    things.stored.decide([(names[1], "cat", "reject"), *((name, None, "done") for name in names[1:15])])
    in_process("export", "--store", things.store, "--format", "xmp")
    give_keywords(names[15:28], "beach")
    assert run()[1] == EVERYDAY - {"dog"} | {"stray", "Hund"}

    give_keywords(names[28:], "heron")
    notes, vocabulary = run()
    assert "replace the built-in list" in notes and vocabulary == {"stray", "Hund", "beach", "heron"}
    assert len(things.snapshot.catalog.tables.sql("FROM labels WHERE accepted OR accepted_in_bulk")) == 14


def test_without_an_encoder_that_reads_the_refusal_gives_the_command(tmp_path, client):
    things = Things(tmp_path / "my photos", client, 4)
    source = {"images": things.images, "store": things.store}
    for given, flags in (
        ({"descriptors": "rgb"}, ["--descriptors", "fast"]),
        (
            {"descriptors": "things", "variant": "ml"},
            ["--descriptors", "things", "--variant", "sigma-kernel"],
        ),
    ):
        with pytest.raises(InputError, match="built-in list") as refusal:
            tagprop.run(Settings(**source, **given), client)
        [command] = [line for line in str(refusal.value).splitlines() if "tagprop run" in line]
        assert shlex.split(command) == [
            "tagprop",
            "run",
            str(things.images),
            "--store",
            str(things.store),
            *flags,
        ]
