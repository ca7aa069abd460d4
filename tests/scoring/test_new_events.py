"""A trip that nobody has tagged yet must not be judged by folds that split the tagged trips."""

import numpy as np
import pytest
from PIL import Image

from helpers import identity, in_process, proposals, rows_of
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.calibration.probabilities import LIKELY
from tagprop.store import upkeep
from tagprop.store.artifacts.events import Events
from tagprop.store.catalog.catalog import IdRange
from trips import PLACES, THINGS, Trips, dated, in_folders


@pytest.fixture(
    scope="module", params=[(dated, "sigma-kernel"), (in_folders, "sigma-ml")], ids=lambda p: p[1]
)
def trips(request, tmp_path_factory, client):
    name_of, variant = request.param
    trips = Trips(tmp_path_factory.mktemp("trips"), client, name_of)
    trips.run(variant=variant, neighbours=100)
    return trips


def test_only_the_untagged_trip_is_a_new_event(trips):
    catalog = trips.snapshot.catalog
    ids = catalog.ids_in(IdRange())
    assert set(catalog.first_paths(ids[in_new_event(trips.snapshot, ids)])) == trips.of_trip("england")
    assert not upkeep.verify_version(trips.snapshot) and trips.run()["outcome"] == "unchanged"


def test_a_place_is_not_trusted_though_its_test_images_are_all_found(trips):
    tags = {row["tag"]: row for row in trips.stored.status()["tags"]}
    for row in map(tags.get, PLACES[:4]):
        assert row["map"] > 0.9 and row["event_map"] < 0.4
        assert (row["events"], row["trust"]) == (1, "few events")
    assert {(tags[thing]["events"], tags[thing]["trust"]) for thing in THINGS} == {(4, "good")}
    assert "only one or two events" in in_process("status", "--store", trips.store)
    assert "only one or two events" in (trips.store / "report.html").read_text()


def test_a_place_stays_in_its_trip_and_things_are_found_on_the_new_one(trips):
    likely = {(row["path"], row["tag"]) for row in rows_of(proposals(trips.store, min_precision=LIKELY))}
    new, untagged_of_alba = trips.of_trip("england"), trips.of_trip("alba") & set(trips.names("test"))
    assert np.mean([(path, "alba") in likely for path in untagged_of_alba]) >= 0.9
    found = {pair for pair in likely if pair[0] in new}
    true = {(path, tag) for path in new for tag in trips.truth[path] if tag in THINGS}
    assert not {tag for _, tag in found} & set(PLACES)
    assert len(found & true) > 0.7 * max(len(found), len(true))


def test_a_file_from_outside_is_in_a_new_event_and_one_of_the_collection_in_its_own(trips, tmp_path):
    inside = trips.images / min(trips.of_trip("alba") & set(trips.names("test")))
    Image.open(inside).save(tmp_path / "outside.bmp")
    annotated = trips.stored.annotate([inside, tmp_path / "outside.bmp"])
    own, outside = ({row["tag"] for row in rows} for rows in annotated.values())
    assert own - outside == {"alba"} and outside


def test_the_event_votes_follow_the_dates_of_training_images_outside_their_sample(
    tmp_path, client, monkeypatch
):
    monkeypatch.setattr("tagprop.scoring.head.EVENT_SAMPLE_IMAGES", 20)
    trips = Trips(tmp_path, client, dated)
    # The sample goes by the hashes, so each trip's highest is not in it.
    training = set(trips.names("train"))
    one, other = (
        max(trips.of_trip(place) & training, key=lambda name: identity(trips.images / name))
        for place in PLACES[:2]
    )
    trips.rows[one] = trips.rows[other] = THINGS[:1], "train"
    trips.run(variant="sigma-ml", neighbours=100)
    before = trips.snapshot
    for old, new in ((one, "swap.png"), (other, one), ("swap.png", other)):
        trips.move(old, new)
    trips.run()
    assert trips.snapshot[Events].summary == before[Events].summary
    assert trips.snapshot.manifest.event_votes != before.manifest.event_votes
