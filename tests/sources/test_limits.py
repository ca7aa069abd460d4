"""Input past a limit is refused or passed over, and what is within the limits is read rightly."""

import random
from collections import Counter

import pytest
from test_keywords import picture

from helpers import preview, sidecar, tags_in
from tagprop import Settings
from tagprop.errors import InputError
from tagprop.sources.folders.listing import list_folder
from tagprop.sources.folders.walking import MAX_DEPTH
from tagprop.sources.names import hierarchy
from tagprop.sources.names.tag_limits import MAX_TAG_LETTERS, MAX_TAGS_AN_IMAGE
from tagprop.sources.tags.word_list import read_word_list
from tagprop.store.files.locations import Location

TOO_MANY = [f"tag {number}" for number in range(MAX_TAGS_AN_IMAGE + 1)]
TOO_LONG = "x" * (MAX_TAG_LETTERS + 1)


def test_fullest_forms_agree_with_comparing_every_pair():
    def is_within(short, long):
        return not short or (short[0] in long and is_within(short[1:], long[long.index(short[0]) + 1 :]))

    generator = random.Random(0)
    for _ in range(300):
        forms = [[*generator.choices("abcA", k=generator.randrange(4)), "leaf"] for _ in range(8)]
        keys = [[level.lower() for level in form] for form in forms]
        longest_first = sorted(range(len(forms)), key=lambda position: -len(forms[position]))
        expected = [next(other for other in longest_first if is_within(key, keys[other])) for key in keys]
        assert hierarchy.fullest_forms(forms) == expected


def test_branches_that_share_a_leaf_are_not_compared_with_each_other(monkeypatch):
    compared, compare = [], hierarchy._is_subsequence
    monkeypatch.setattr(hierarchy, "_is_subsequence", lambda *pair: compared.append(pair) or compare(*pair))
    events = [f"e{number}" for number in range(1000)]
    keywords = [*(("Events", event, "Misc") for event in events), *((event, "Misc") for event in events)]
    tags = hierarchy.Hierarchy(Counter(keywords))
    assert list(map(tags.tag_of, keywords)) == [f"Events|{event}|Misc" for event in events] * 2
    assert len(compared) == len(events)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([TOO_LONG], "row 2: the tag that begins 'xxx.* has 1,001 characters"),
        ([";".join(TOO_MANY)], "row 2: one image's tags are past the limit of 25,000"),
        (TOO_MANY, "the rows of a.jpg: one image's tags are past the limit of 25,000"),
    ],
    ids=["long", "in one row", "in many rows"],
)
def test_a_table_past_a_limit_is_refused(tmp_path, cells, message):
    picture(tmp_path / "a.jpg")
    (tmp_path / "tags.csv").write_text("path,tags\n" + "".join(f"a.jpg,{cell}\n" for cell in cells))
    with pytest.raises(InputError, match=message):
        tags_in(tmp_path, tags=tmp_path / "tags.csv")


def test_repeated_tags_count_once_towards_the_limit(tmp_path):
    picture(tmp_path / "a.jpg")
    (tmp_path / "tags.csv").write_text(f"path,tags\na.jpg,{'sea;' * len(TOO_MANY)}{TOO_LONG[1:]}\n")
    assert tags_in(tmp_path, tags=tmp_path / "tags.csv") == {"a.jpg": ["sea", TOO_LONG[1:]]}


def test_a_word_past_the_limit_is_refused(tmp_path):
    (tmp_path / "words.txt").write_text(f"sea\n{TOO_LONG}\n")
    with pytest.raises(InputError, match=r"words\.txt: the tag that begins"):
        read_word_list(Location(str(tmp_path / "words.txt")), "utf-8")


def test_a_sidecar_past_a_limit_costs_only_its_own_image(tmp_path):
    picture(tmp_path / "a.jpg", xmp=sidecar(dc=["sea"]))
    picture(tmp_path / "b.jpg")
    (tmp_path / "b.xmp").write_bytes(sidecar(lr=["level|" * 200 + "leaf"]))
    tags, [note] = preview(Settings(images=tmp_path))
    assert tags == {"a.jpg": ["sea"], "b.jpg": []} and "b.jpg: the tag that begins 'level|" in note


def test_folders_past_the_limit_of_depth_are_a_failure_on_a_disk_and_at_a_url(tmp_path):
    deepest, remote = "a/" * MAX_DEPTH, Location(f"memory://{tmp_path.name}")
    for root in (Location(str(tmp_path)), remote):
        for path in (f"{deepest}in.jpg", f"{deepest}b/c/out.jpg"):
            (root / path).write(b"x")
        listing = list_folder(root, None, (), ())
        assert list(listing.images) == [f"{deepest}in.jpg"] and list(listing.failures) == [f"{deepest}b/"]
    remote.remove()
