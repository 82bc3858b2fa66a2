"""How quickly the explorer answers in Chromium, with 100,000 points and 30 columns.

python -m benchmarks.explorer [--rows N]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import anchormap as am
from benchmarks.shared import line

REPEATS = 7
ACTIONS = {
    "Zoom by a step": "map.move(1.1)",
    "Colour": "recolour()",
    "Choose those in a triangle, with curves and differences": "choose(map.within([[0, 0], [700, 0], [0, 450]]))",
    "Choose 400, with the difference by chance": "choose(everybody.slice(0, 400))",
    "Open one, with neighbours": "openOne(7)",
}


def explained(rows):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(rows, 32)).astype("f4")
    vectors[:, 0] += 4 * rng.integers(3, size=rows)
    death, end = rng.exponential(size=rows) * np.exp(-0.2 * vectors[:, 0]), rng.uniform(0, 2, rows)
    table = pd.DataFrame(vectors[:, :30] + rng.normal(size=(rows, 30))).add_prefix("x")
    table = table.assign(time=np.minimum(death, end), event=1 * (death <= end))
    model = am.from_arrays(embedding=vectors, log_risk=0.2 * vectors[:, 0])
    return am.explain(table, time="time", event="event", model=model, effort="quick", quiet=True)


def milliseconds(page, action):
    """Until the map is drawn again and the page is laid out."""
    return page.evaluate(
        f"() => {{ const start = performance.now(); {action}; map.draw(); return performance.now() - start; }}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        am.save(explained(parser.parse_args().rows), Path(folder, "out"))
        (path,) = Path(folder).rglob("explorer.html")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page, start = browser.new_page(viewport={"width": 1280, "height": 800}), time.perf_counter()
            page.goto(path.as_uri())
            opening = round(1_000 * (time.perf_counter() - start))
            line("Action", "Median, ms", "Worst, ms")
            line(f"Load {page.evaluate('map.points.length'):,} points, {path.stat().st_size / 1e6:.1f} MB", opening, "")
            for name, action in ACTIONS.items():
                page.evaluate("map.move(0)")
                times = [milliseconds(page, action) for _ in range(REPEATS)]
                line(name, round(np.median(times)), round(max(times)))
