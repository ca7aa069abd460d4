"""Keywords in a hierarchy: their names, what a search finds, and what is learnt."""

import pytest

from helpers import Collection, in_process, proposals, rows_of, sidecar, tags_in

BRANCHES = {
    "sea": "Places|Water|Turkey",
    "snow": "Animals|Birds|Turkey",
    "boat": "Animals|Birds|Heron",
    "night": "Time|Night",
}


def write_keywords(collection, branches):
    for name, (tags, _) in collection.rows.items():
        if paths := [branches[tag] for tag in tags if tag in branches]:
            leaves = dict.fromkeys(path.rpartition("|")[2] for path in paths)
            (collection.images / f"{name}.xmp").write_bytes(sidecar(dc=leaves, lr=paths))


def having(collection, *wanted):
    return {name for name, (tags, _) in collection.rows.items() if set(tags) & set(wanted)}


def tagged_hits(collection, name):
    return {hit["path"] for hit in collection.stored.search([name], 100) if hit["tagged"]}


@pytest.fixture
def archive(collection):
    write_keywords(collection, BRANCHES)
    return collection


def test_namesakes_are_two_tags_and_a_level_finds_all_below_it(archive):
    archive.run(tags=None)
    assert archive.stored.vocabulary == ["Animals|Birds|Turkey", "Heron", "Night", "Places|Water|Turkey"]
    for name, wanted in {
        "animals": ["snow", "boat"],
        "Birds": ["snow", "boat"],
        "Birds|Turkey": ["snow"],
        "Places|Water|Turkey": ["sea"],
        "Turkey": ["sea", "snow"],
        "Animals|Birds|Heron": ["boat"],
    }.items():
        assert tagged_hits(archive, name) == having(archive, *wanted) != set(), name
    by_tag = [
        {hit["path"]: hit["score"] for hit in archive.stored.search([tag], 100, untagged=True)}
        for tag in ("Heron", "Animals|Birds|Turkey", "Birds")
    ]
    assert by_tag[2] == {path: max(by_tag[0][path], by_tag[1][path]) for path in by_tag[2]}

    def found(*tags, **criteria):
        return {hit["path"] for hit in archive.stored.search(tags, **criteria)}

    assert found("Birds", without="Heron") == found("Animals|Birds|Turkey") - found("Heron") != set()
    assert found("Night", without="Animals") == found("Night") - found("Birds") != found("Night")
    assert found("Birds", "Water", any=True) == found("Heron") | found("Turkey")

    archive.stored.decide([("009.jpg", "Animals|Birds|Turkey", "accept")])
    in_process("export", "--store", archive.store, "--format", "xmp", "--top", 5, "--min-precision", 0)
    written = (archive.images / "009.jpg.xmp").read_text()
    assert ">Animals|Birds|Turkey<" in written and ">TagProp|Places|Water|Turkey<" in written
    assert tags_in(archive.images)["009.jpg"] == ["Animals|Birds|Turkey"]


def test_ancestors_are_learnt_by_a_setting(archive):
    archive.run(tags=None, learn_ancestors=True)
    examples = {tag["tag"]: tag["examples"] for tag in archive.stored.status()["tags"]}
    assert examples["Animals"] == examples["Birds"] == len(having(archive, "snow", "boat"))
    only_heron = min(having(archive, "boat") - having(archive, "snow"))
    assert {"Animals", "Birds", "Heron"} <= set(tags_in(archive.images, learn_ancestors=True)[only_heron])
    archive.stored.decide([(only_heron, "Heron", "reject")])
    archive.run(tags=None)
    assert only_heron not in tagged_hits(archive, "Birds")
    archive.run(tags=None, learn_ancestors=False)
    assert "Birds" not in archive.stored.vocabulary


def test_decisions_keep_their_meaning_when_a_tag_gets_a_namesake_and_loses_it(collection):
    one_branch = {tag: path for tag, path in BRANCHES.items() if tag != "snow"}
    write_keywords(collection, one_branch)
    collection.run(tags=None)
    collection.stored.decide([("009.jpg", "Turkey", "reject"), ("019.jpg", "Turkey", "accept")])
    write_keywords(collection, BRANCHES)
    collection.run(tags=None)
    assert {row["tag"] for row in rows_of(proposals(collection.store)) if row["path"] == "009.jpg"} == {
        "Heron",
        "Night",
    }
    assert "019.jpg" in tagged_hits(collection, "Turkey")

    collection.stored.decide([("029.jpg", "Places|Water|Turkey", "accept")])
    write_keywords(collection, one_branch | {"snow": "Snow"})
    collection.run(tags=None)
    assert tagged_hits(collection, "Places|Water|Turkey") == having(collection, "sea") | {"029.jpg"}


def test_a_list_gives_a_tables_tags_their_hierarchy_spelling_and_synonyms(tmp_path, client):
    collection, words = Collection(tmp_path, client).populate(40), tmp_path / "keywords.txt"
    words.write_text("[Land]\n\tSnow\n\tOcean\n\t\t{sea}\nUnicorn\nnight\n")
    collection.run(vocabulary=words, min_count=1000, exclude_tags="night")
    assert collection.stored.vocabulary == ["Ocean", "Snow", "Unicorn"]
    training = set(collection.names("train"))
    assert tagged_hits(collection, "land") == having(collection, "sea", "snow") & training
    assert tagged_hits(collection, "sea") == having(collection, "sea") & training


def test_a_renamed_level_keeps_its_branch_and_a_merge_moves_no_tag(archive):
    write_keywords(
        archive, {"boat": "Animals|Heron", "snow": "Animals|Fox", "sea": "Animals", "night": "Night"}
    )
    archive.run(tags=None)
    archive.stored.rename("Animals", "Fauna")
    archive.stored.rename("Fox", "Night")
    for _ in ("before a run", "after it"):
        assert tagged_hits(archive, "Fauna") == having(archive, "boat", "sea")
        assert tagged_hits(archive, "Night") == having(archive, "snow", "night")
        archive.run(tags=None, allow_worse=True)
    assert archive.snapshot.catalog.summary.parents == {"Heron": ["Fauna"]}


def test_exported_acceptances_and_names_can_be_undone(archive):
    archive.run(tags=None)
    stored, untagged = archive.stored, sorted(set(archive.rows) - having(archive, *BRANCHES))
    stored.decide([(name, tag, "accept") for name in untagged for tag in ("Gran", "Heron", "Night")])
    stored.rename("Gran", "Oma")
    for _ in ("the rename", "the acceptances"):
        in_process("export", "--store", archive.store, "--format", "xmp")
        stored.undo()
        archive.run(tags=None, allow_worse=True)
        assert "Oma" not in archive.stored.vocabulary
        assert archive.stored.status()["training"] == len(archive.rows) - len(untagged)
