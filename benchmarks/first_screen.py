"""The web page in Chromium, on synthetic collections of two sizes. Their files are Corel's small JPEGs."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from playwright.sync_api import sync_playwright

from . import mixed, nights, runs
from .common import COREL
from .page import serving

SIZES, LENGTH, N_ROUNDS = (1000, 100_000), 16, 7
_IS_FILLED = """() => {
    const shown = [...document.querySelectorAll("#results img")].filter(image => {
        const { top, bottom } = image.getBoundingClientRect();
        return bottom > 0 && top < innerHeight;
    });
    return shown.length && shown.every(image => image.naturalWidth);
}"""
_KEY_TO_FRAME = """() => addEventListener("keydown", event => requestAnimationFrame(() => {
    setTimeout(() => (window.delays ??= []).push(performance.now() - event.timeStamp));
}))"""
_FRAMES_WHILE_SCROLLING = """async () => {
    const times = [];
    for (let frame = 0; frame < 300; frame++) {
        scrollBy(0, 20);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, frame) => time - times[frame]).sort((a, b) => a - b);
}"""


def measure(folder: Path, sizes: Sequence[int] = SIZES) -> dict[Any, Any]:
    stores = {n_images: _store(folder / f"first-screen-{n_images}", n_images) for n_images in sizes}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        return {n_images: _milliseconds(browser, store) for n_images, store in stores.items()}


def _store(folder: Path, n_images: int) -> Path:
    store, photos = (
        runs.store_in(folder),
        [path.read_bytes() for path in sorted((COREL / "images").rglob("*.*"))],
    )
    if not (store / "versions").exists():
        collection = mixed.Collection(folder, LENGTH)
        collection.add(n_images, tagged_share=500 / n_images)
        collection.save()
        for row in range(n_images):
            (path := folder / "images" / mixed.path_of(row)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(photos[row % len(photos)] + row.to_bytes(4))
        runs.measured_run([folder / "images", *collection.flags, *nights.FLAGS], store)
    return store


def _milliseconds(browser: Any, store: Path) -> dict[str, float]:
    times: dict[str, list[float]] = {"first_screen": [], "summary": [], "jump": []}
    with serving(store) as (url, token, _):
        for number in range(N_ROUNDS):
            page = browser.new_page(bypass_csp=True, extra_http_headers={"Authorization": f"Bearer {token}"})
            started = time.perf_counter()
            page.goto(url, wait_until="commit")
            page.wait_for_function(_IS_FILLED)
            times["first_screen"].append(time.perf_counter() - started)
            page.wait_for_selector("#next-step")
            times["summary"].append(time.perf_counter() - started)
            started = time.perf_counter()
            page.evaluate(f"scrollTo(0, document.body.scrollHeight * {(number + 2) / (N_ROUNDS + 3)})")
            page.wait_for_function(_IS_FILLED)
            times["jump"].append(time.perf_counter() - started)
        frames = page.evaluate(_FRAMES_WHILE_SCROLLING)
        page.goto(f"{url}/review?tag=sky&unlikely=true")
        page.evaluate(_KEY_TO_FRAME)
        for key in "ar" * 5 + "u" * 10:
            page.keyboard.press(key, delay=100)
        figures = {"key": median(page.evaluate("delays")), "frame_95": frames[int(0.95 * len(frames))]}
        page.wait_for_selector("body[aria-busy=false]")
    medians = {name: 1000 * median(seconds) for name, seconds in times.items()}
    return medians | figures | {"very_first_screen": 1000 * times["first_screen"][0]}
