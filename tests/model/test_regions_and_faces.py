"""The arithmetic of regions and of faces, on synthetic vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from tagprop.model.blending.names import unit
from tagprop.model.boxes import NO_BOX
from tagprop.model.faces.grouping import group_faces
from tagprop.model.faces.learning import Learner, Named
from tagprop.model.faces.people import face_logits
from tagprop.model.faces.space import Faces, FaceSpace, record_type
from tagprop.model.region_examples import RegionSpace
from tagprop.model.regions import Regions, packed, rotated
from tagprop.model.scenes import scene_weight

LENGTH = 128
THIRDS = np.array([[0, 0, 0.3, 1], [0.35, 0, 0.65, 1], [0.7, 0, 1, 1]])


def regions_of(vectors):
    rows = [packed(unit(of_image), np.resize(THIRDS, (len(of_image), 4))).tobytes() for of_image in vectors]
    return Regions.of_images(rows, len(vectors[0][0]))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=150), st.sampled_from([30, 64]), st.randoms())
def test_the_best_region_is_that_of_a_plain_loop(counts, length, order):
    random = np.random.default_rng(0)
    regions = regions_of([random.normal(size=(count, length)) for count in counts])
    directions, chosen = rotated(random.normal(size=(3, length))).T, np.arange(len(counts))
    order.shuffle(chosen)
    by_image = np.split(regions.vectors() @ directions, np.cumsum(counts)[:-1])
    expected = [by_image[image].max(axis=0) for image in chosen]
    np.testing.assert_allclose(regions.take(chosen).best(directions), expected, atol=1e-4)
    np.testing.assert_allclose(
        regions.take(chosen).best(directions[:, 0]), np.array(expected)[:, 0], atol=1e-4
    )


def test_two_bits_keep_the_products_even_where_a_few_numbers_dwarf_the_rest():
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(500, 768)) + 8 * (np.arange(768) < 3))
    direction = random.normal(size=768)
    found = regions_of(vectors[:, None]).best(rotated(direction))
    assert np.corrcoef(found, vectors @ direction)[0, 1] > 0.9


def test_examples_find_what_they_share_and_a_box_says_which_of_two_is_meant():
    random = np.random.default_rng(0)
    vectors, (first, second) = random.normal(size=(300, 3, LENGTH)), random.normal(size=(2, LENGTH))
    vectors[:8, 0] += first  # The examples have both things.
    vectors[:8, 2] += 1.5 * second
    vectors[10:30, 1] += first
    vectors[30:50, 1] += 1.5 * second
    space, others = RegionSpace.of(regions := regions_of(vectors)), np.arange(10, 300)

    def finds(box, wanted):
        picks = space.picks(regions.take(np.arange(8)), np.tile(box, (8, 1)), np.zeros(LENGTH), 0)
        directions, _ = space.standardised(picks.sum(axis=0)[:, None])
        return roc_auc_score(np.isin(others, wanted), regions.take(others).best(directions)[:, 0])

    assert finds(NO_BOX, range(30, 50)) > 0.95 and finds(THIRDS[0], range(10, 30)) > 0.95
    assert finds(THIRDS[0], range(30, 50)) < 0.7


@pytest.mark.parametrize(("n_things", "expected"), [(1, 0), (5, 1)])
def test_regions_count_in_scenes_and_not_in_pictures_of_one_thing(n_things, expected):
    random = np.random.default_rng(0)
    words = unit(random.normal(size=(200, LENGTH)))
    shown = np.tile(random.integers(200, size=(50, n_things)), 10 // n_things)
    regions = regions_of(words[shown] + 0.05 * random.normal(size=(50, 10, LENGTH)))
    assert scene_weight(regions, words) == pytest.approx(expected, abs=0.05)


class Album:
    """Faces vary by a few strong directions, as with pose and light, and by noise."""

    def __init__(self, sampled, pose=0.4):
        self.pose = pose
        self.random, self.n_photos = np.random.default_rng(0), 0
        self.people, self.poses = self.random.normal(size=(400, LENGTH)), self.random.normal(size=(4, LENGTH))
        self.sample = self.photos([[person] for person in sampled])
        self.learner = Learner(FaceSpace.of(self.sample), self.sample)

    def photos(self, people_of_each):
        people = np.array([person for people in people_of_each for person in people], int)
        images = np.array([number for number, people in enumerate(people_of_each) for _ in people], int)
        noise = self.random.normal(size=(len(people), LENGTH + 4))
        records = np.zeros(len(people), record_type(LENGTH))
        records["vector"] = unit(
            self.people[people] + self.pose * noise[:, :4] @ self.poses + 0.5 * noise[:, 4:]
        )
        records["box"] = THIRDS[np.arange(len(images)) - np.searchsorted(images, images)]
        self.n_photos += len(people_of_each)
        return Faces(records, self.n_photos - len(people_of_each) + images, images)

    def learn(self, people_of_each, known=(), boxes=None, rejected=()):
        boxes = np.array(boxes or [NO_BOX] * len(people_of_each))
        return self.learner.learn(Named(self.photos(people_of_each), boxes, self.photos(rejected)), known)

    def named(self, known, people):
        """For each known person, the fraction of some new faces that get their name."""
        faces = self.photos([[person] for person in people])
        return (face_logits(known, self.learner.space.points(faces), faces.ids) > 0).mean(axis=0)


@pytest.mark.parametrize(
    ("n_of_her", "pose"), [(0, 0.4), (700, 0.05)], ids=["seldom seen", "on most photos, with a face model"]
)
def test_a_name_on_group_photos_finds_its_face_and_no_stranger(n_of_her, pose):
    album = Album([0] * n_of_her + list(range(100, 400)), pose)
    her = album.learn([[0, 1, 2], [3, 0], [4, 5, 0], [0], [6], [0, 7]]).person
    assert album.named([her], [0] * 50) > 0.8 and album.named([her], [*range(1, 100)] * 2) < 0.01


def test_a_tag_whose_photos_show_anyone_is_no_person():
    album = Album(range(100, 400))
    assert album.learn([[person, person + 1, person + 2] for person in range(0, 30, 3)]) == (None, False)
    assert album.learn([[0], [0], [], [], [], []]) == (None, False)
    assert sum(bool(album.learn([[first + n] for n in range(8)]).person) for first in range(0, 160, 8)) <= 1


def test_of_two_who_are_always_together_neither_is_guessed_until_something_tells():
    album, together = Album(range(100, 400)), [[0, 1]] * 5
    assert album.learn(together) == (None, True)
    first = album.learn([[0]] * 4).person
    by_elimination = album.learn(together, known=[first]).person
    by_a_box = album.learn(together, boxes=[THIRDS[1], *[NO_BOX] * 4]).person
    for second in (by_elimination, by_a_box):
        assert album.named([second], [1] * 30) > 0.8 and not album.named([second], [0] * 30)


def test_one_face_is_one_person_and_a_rejection_tells_a_double_apart():
    album = Album(range(100, 400))
    album.people[1] = 0.9 * album.people[0] + 0.44 * album.people[1]
    first, double = album.learn([[0]] * 5).person, album.learn([[1]] * 5).person
    alone = album.named([first], [1] * 60)
    assert alone > 0.3 and album.named([first, double], [1] * 60)[0] < 0.05
    assert album.named([album.learn([[0]] * 5, rejected=[[1, 9]] * 3).person], [1] * 60) < alone / 3


def test_groups_hold_one_person_each_and_never_two_faces_of_one_photo():
    album = Album(range(100, 400))
    people = [[0]] * 6 + [[1]] * 4 + [[2, 2]] * 2 + [[person] for person in range(3, 60)]
    faces = album.photos(people)
    groups = group_faces(album.learner.space.points(faces), faces.ids)
    assert [sorted(group) for group in groups] == [list(range(6)), list(range(6, 10))]
