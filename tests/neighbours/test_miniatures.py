"""Copies and edits are the same picture, and other pictures are not, however alike they look."""

import io
import random
import string

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from tagprop.neighbours.miniatures import FOR_DUPLICATES, FOR_TAGS, is_same_picture, miniature
from tagprop.sources.decoding.images import decode


def miniature_of(image, **options):
    file = io.BytesIO()
    image.save(file, "JPEG" if options else "PNG", **options)
    return miniature(decode(file.getvalue(), 192))


def decided_labels(one, other):
    """As a duplicate and as an edit. Neither depends on which image comes first."""
    found = [is_same_picture(one, other, tolerance) for tolerance in (FOR_DUPLICATES, FOR_TAGS)]
    assert found == [is_same_picture(other, one, tolerance) for tolerance in (FOR_DUPLICATES, FOR_TAGS)]
    return found


@pytest.fixture(scope="module")
def photos(shared):
    return [
        Image.open(path).convert("RGB").reduce(2) for path in sorted(shared.glob("archive/**/*.jpg"))[::20]
    ]


def test_a_photo_that_is_saved_again_resized_or_turned_is_a_duplicate(photos):
    for photo in photos:
        original = miniature_of(photo)
        for copy, quality in ((photo, 40), (photo.reduce(2), 75), (photo.rotate(90, expand=True), 90)):
            assert decided_labels(original, miniature_of(copy, quality=quality)) == [True, True]


def test_a_photo_that_is_toned_or_cropped_keeps_its_tags(photos):
    for photo in photos:
        original, (width, height) = miniature_of(photo), photo.size
        cropped = photo.crop((width // 10, 0, width, height * 9 // 10))
        for edit in (ImageEnhance.Brightness(photo).enhance(1.2), photo.convert("L"), cropped):
            assert is_same_picture(original, miniature_of(edit, quality=90), FOR_TAGS)


def test_a_photo_with_another_subject_is_another_picture(photos):
    for photo, subject in zip(photos, photos[1:] + photos[:1], strict=True):
        changed, (width, height) = photo.copy(), photo.size
        changed.paste(subject.resize((width // 3, height // 3)), (width // 3, height // 3))
        assert decided_labels(miniature_of(photo), miniature_of(changed, quality=90)) == [False, False]
        assert decided_labels(miniature_of(photo), miniature_of(subject, quality=90)) == [False, False]


def test_a_small_mark_makes_no_duplicate_but_keeps_the_tags(photos):
    marked = photos[0].copy()
    ImageDraw.Draw(marked).ellipse((20, 20, 40, 40), fill="red")
    assert decided_labels(miniature_of(photos[0]), miniature_of(marked, quality=90)) == [False, True]


def test_drawings_and_blanks_are_told_apart():
    def drawing(shape, colour, ground=(0, 0, 0, 0), box=(70, 70, 130, 130)):
        image = Image.new("RGBA", (200, 200), ground)
        getattr(ImageDraw.Draw(image), shape)(box, fill=colour)
        return image

    images = [
        drawing(shape, colour) for shape in ("ellipse", "rectangle") for colour in ("white", "red", "blue")
    ]
    images += [Image.new("RGB", (200, 200), colour) for colour in ("white", "black", "red")]
    for first, one in enumerate(images):
        assert decided_labels(miniature_of(one), miniature_of(one.resize((400, 400), Image.NEAREST))) == [
            True,
            True,
        ]
        for second, other in enumerate(images[:first]):
            assert decided_labels(miniature_of(one), miniature_of(other)) == [False, False], (first, second)


def test_two_pages_of_print_are_told_apart():
    def page(seed):
        image, letters = Image.new("L", (600, 800), "white"), random.Random(seed)
        for top in range(60, 740, 17):
            line = "".join(letters.choices(string.ascii_lowercase + 6 * " ", k=85))
            ImageDraw.Draw(image).text((50, top), line, font_size=12)
        return image

    assert decided_labels(miniature_of(page(0)), miniature_of(page(1))) == [False, False]
    assert decided_labels(miniature_of(page(0)), miniature_of(page(0).reduce(2), quality=70)) == [True, True]


def test_any_two_miniatures_can_be_compared():
    noise = np.random.default_rng(0).integers(256, size=(40, 16, 24, 3), dtype=np.uint8)
    for number, rgb in enumerate(noise):
        rgb[: number % 17] = 0  # From all noise to all black.
        assert decided_labels(miniature(rgb), miniature(rgb)) == [True, True]
        assert decided_labels(miniature(rgb), miniature(255 - rgb)) == [False, False]
