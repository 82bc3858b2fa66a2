"""`python -m benchmarks.slide_folder [--small]`: `explain` on a folder of slides, against the time to read them.

The files are hard links to a few distinct ones, which keeps the disk small. So they come from the page cache, and
reading is as fast as it can be: on a real disk it takes a larger share.
"""

import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from benchmarks.__main__ import OUTCOME, run
from benchmarks.shared import line

READ = """
import pathlib, sys, h5py
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    with h5py.File(path) as file:
        file["features"][:], file["coords"][:]
"""
# CLAM writes a chunk for each tile, which is far slower to read than one block.
LAYOUTS = {"a chunk for each tile": True, "one block": False}


def write(folder, files, tiles, width, distinct, is_chunked):
    rng = np.random.default_rng(0)
    (slides := folder / "slides").mkdir()
    kinds, subtype = np.arange(distinct) % 2, rng.normal(size=width)
    for at, kind in enumerate(kinds):
        features = rng.standard_normal((tiles, width), np.float32) + rng.normal(kind * subtype, 1).astype("f4")
        with h5py.File(slides / f"p{at}.h5", "w") as file:
            for name, values in (("features", features), ("coords", rng.integers(0, 10**5, (tiles, 2)))):
                file.create_dataset(name, data=values, chunks=(1, values.shape[1]) if is_chunked else None)
    for at in range(distinct, files):
        (slides / f"p{at}.h5").hardlink_to(slides / f"p{at % distinct}.h5")
    time, censoring = rng.exponential(np.exp(-kinds[np.arange(files) % distinct])), rng.exponential(1, files)
    columns = {"time": np.minimum(time, censoring), "event": 1 * (time < censoring), "age": rng.normal(60, 9, files)}
    pd.DataFrame({"id": [f"p{at}" for at in range(files)], **columns}).to_csv(folder / "patients.csv", index=False)
    return slides


def main(is_small):
    shape = (200, 100, 64, 40) if is_small else (2_000, 5_000, 1_024, 40)
    line("Layout", "Reading, s", "explain, s", "Ratio", "Peak, GB")
    for layout, is_chunked in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as name:
            slides = write(folder := Path(name), *shape, is_chunked)
            reading = run("-c", READ, slides)[0]
            options = [*OUTCOME, "--embedding", slides, "--out", folder / "out", *["--effort", "quick"] * is_small]
            seconds, peak, _ = run("-m", "anchormap", "explain", folder / "patients.csv", *options)
            line(layout, reading, seconds, seconds / reading, peak)


if __name__ == "__main__":
    main("--small" in sys.argv)
