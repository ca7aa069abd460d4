"""A small synthetic collection of drawn scenes, for the demo."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 192, 128
_SKIES = {
    "day": (120, 180, 240),
    "sunset": (240, 135, 70),
    "night": (20, 24, 64),
    "overcast": (165, 168, 175),
}
_GROUNDS = {"sea": (25, 85, 170), "meadow": (75, 155, 60), "desert": (222, 188, 115), "snow": (238, 242, 248)}
_THINGS = {
    "sea": ["boat", "lighthouse", "mountain"],
    "meadow": ["flowers", "house", "tree", "mountain"],
    "desert": ["cactus", "pyramid", "house"],
    "snow": ["tree", "house", "mountain", "snowman"],
}
# Each shape is a method of ImageDraw, a colour, and its points as x, y, x, y… in a unit box with y upwards.
_SHAPES: dict[str, list[tuple[str, str, list[float]]]] = {
    "boat": [
        ("polygon", "#7a3f14", [-0.5, 0.2, 0.5, 0.2, 0.3, 0, -0.3, 0]),
        ("polygon", "#fff5dc", [0, 1, 0, 0.25, 0.45, 0.25]),
    ],
    "lighthouse": [
        ("rectangle", "#ffffff" if stripe % 2 else "#d01818", [-0.15, (stripe + 1) / 5, 0.15, stripe / 5])
        for stripe in range(6)
    ],
    "mountain": [
        ("polygon", "#5d5a70", [-0.9, 0, 0, 1.2, 0.9, 0]),
        ("polygon", "#ffffff", [-0.25, 0.87, 0, 1.2, 0.25, 0.87]),
    ],
    "flowers": [
        ("ellipse", "#f040b0", [x / 7 - 0.06, x * x % 5 / 12 + 0.12, x / 7 + 0.06, x * x % 5 / 12])
        for x in range(-6, 7)
    ],
    "house": [
        ("rectangle", "#f0d8b0", [-0.4, 0.5, 0.4, 0]),
        ("polygon", "#a02820", [-0.5, 0.5, 0, 0.9, 0.5, 0.5]),
        ("rectangle", "#402810", [-0.1, 0.3, 0.1, 0]),
    ],
    "tree": [
        ("rectangle", "#5a3818", [-0.06, 0.4, 0.06, 0]),
        ("ellipse", "#145a20", [-0.38, 1.05, 0.38, 0.3]),
    ],
    "cactus": [
        ("rectangle", "#2f9060", box)
        for box in ([-0.08, 1, 0.08, 0], [-0.3, 0.5, 0.3, 0.4], [-0.3, 0.8, -0.2, 0.4], [0.2, 0.7, 0.3, 0.4])
    ],
    "pyramid": [
        ("polygon", "#c08828", [-0.7, 0, 0, 0.9, 0.7, 0]),
        ("polygon", "#8a5c18", [0.2, 0, 0, 0.9, 0.7, 0]),
    ],
    "snowman": [
        ("ellipse", "#c8e4f4", [-0.3, 0.55, 0.3, 0]),
        ("ellipse", "#c8e4f4", [-0.2, 0.88, 0.2, 0.5]),
        ("rectangle", "#101010", [-0.14, 1.05, 0.14, 0.84]),
    ],
}


def draw_scene(seed: int) -> tuple[Image.Image, list[str]]:
    """Draw a sky, a ground and one or two things on it. Return the image and their names, as its tags."""
    random = np.random.default_rng(seed)
    sky, ground = str(random.choice(list(_SKIES))), str(random.choice(list(_GROUNDS)))
    things = [str(thing) for thing in random.choice(_THINGS[ground], random.integers(1, 3), replace=False)]
    horizon = int(random.integers(50, 85))
    pixels = np.empty((HEIGHT, WIDTH, 3))
    pixels[:horizon] = _SKIES[sky] + random.normal(0, 8, 3) + np.linspace(-20, 20, horizon)[:, None, None]
    ground_colour = _GROUNDS[ground] + random.normal(0, 8, 3)
    pixels[horizon:] = ground_colour + random.normal(0, 7, (HEIGHT - horizon, WIDTH, 1))
    image = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    for thing, side in zip(things, random.permutation([0.28, 0.72]), strict=False):
        foot = (side * WIDTH + random.uniform(-18, 18), horizon + random.uniform(8, 35))
        size = random.uniform(42, 62)
        for kind, colour, points in _SHAPES[thing]:
            corners = np.reshape(points, (-1, 2)) * (size, -size) + foot
            getattr(pen, kind)(corners.ravel().tolist(), fill=colour)
    return image, [sky, ground, *things]


def write_collection(folder: Path, count: int = 300) -> tuple[Path, Path]:
    """Write `count` scenes of 192 × 128 pixels and their tags. Return the images' folder and the tag table.

    One image in ten is a test image, and another has no tags.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     images, table = write_collection(Path(folder), count=1)
    ...     table.read_text().splitlines()
    ['path,tags,split', 'scene-000.jpg,overcast;desert;house;cactus,train']
    """
    images, table = folder / "images", folder / "tags.csv"
    images.mkdir(parents=True, exist_ok=True)
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "tags", "split"])
        for number in range(count):
            image, tags = draw_scene(number)
            path = images / f"scene-{number:03}.jpg"
            if not path.exists():
                image.save(path, quality=90)
            given_tags = "" if number % 10 == 9 else ";".join(tags)
            writer.writerow([path.name, given_tags, "test" if number % 10 == 8 else "train"])
    return images, table
