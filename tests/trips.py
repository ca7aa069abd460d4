"""A synthetic archive of five trips, of which the last has no tags."""

import numpy as np
from PIL import Image

from things import SIDE, WORDS, Things, direction

PLACES = ["alba", "bhutan", "chile", "denmark", "england"]
THINGS, IMAGES_A_TRIP = WORDS[:6], 40


class Trips(Things):
    """Each trip has a look of its own, and its place as a tag. England is untagged, and looks like Alba."""

    def __init__(self, folder, client, name_of):
        super().__init__(folder, client, 0)
        random = np.random.default_rng(0)
        for trip, place in enumerate(PLACES):
            look = direction(f"{place} look")
            if place == "england":
                look = direction("alba look") + look / 2
            for number in range(IMAGES_A_TRIP):
                name, tags = name_of(trip, number), random.choice(THINGS, 2, replace=False).tolist()
                vector = sum(map(direction, tags)) + look + random.normal(scale=0.1, size=SIDE**2)
                pixels = np.clip(128 + 90 * vector, 0, 255).astype(np.uint8).reshape(SIDE, SIDE)
                (self.images / name).parent.mkdir(exist_ok=True)
                Image.fromarray(pixels).save(self.images / name)
                self.truth[name] = [*tags, place]
                self.rows[name] = (self.truth[name] * (trip < 4), "train" if number < 30 else "test")
        self.words.write_text("\n".join(THINGS))

    def of_trip(self, place):
        return {name for name, tags in self.truth.items() if place in tags}


def dated(trip, number):
    return f"201{trip}-05-{10 + number // 4}-{number}.png"


def in_folders(trip, number):
    return f"trip {trip}/{number}.png"
