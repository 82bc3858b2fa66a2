"""Kill a second run into one folder at random moments: as it starts, while it writes, and once it has committed."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.store.transaction import DRAFT, PENDING
from benchmarks.shared import line

MOMENTS = [(None, 3), (f"{DRAFT}*", 0.5), (PENDING, 0.003)]
"""What to wait for in the folder, and the most seconds to wait after that."""
CARDS_IN = {
    "cards.html": lambda path: path.read_text(encoding="utf-8").count("data-card="),
    "cards.xlsx": lambda path: len(pd.read_excel(path)),
    "tables/cards.csv": lambda path: len(pd.read_csv(path)),
    "summary.json": lambda path: json.loads(path.read_text())["settings"]["cards"],
}


def counts(folder):
    """The number of cards in each file that is there."""
    return [read(folder / name) for name, read in CARDS_IN.items() if (folder / name).exists()]


if __name__ == "__main__":
    kills = int(sys.argv[1]) if sys.argv[1:] else 21
    with tempfile.TemporaryDirectory() as scratch:
        table, out = Path(scratch, "table.csv"), Path(scratch, "out")
        am.datasets.simulate_hospitals(600)[0].to_csv(table, index=False)
        command = [sys.executable, "-m", "anchormap", "cards", table, "--id", "id", "--out", out, "--cards"]
        subprocess.run([*command, "10"], capture_output=True, check=True)
        rng, found, cards = np.random.default_rng(0), Counter(), 10
        for attempt in range(kills):
            (sign, most), wanted = MOMENTS[attempt % len(MOMENTS)], 11 + attempt
            before = set(out.iterdir())
            run = subprocess.Popen([*command, str(wanted)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while sign and run.poll() is None and set(out.glob(sign)) <= before:
                time.sleep(0.0002)
            time.sleep(rng.uniform(0, most))
            run.kill()
            run.wait()
            left, now = counts(out), len(am.load(out).cards)
            if len(set(left)) > 1 or counts(out) != [now] * len(CARDS_IN):
                found["mixed"] += 1
            else:
                found[{cards: "old", wanted: "new"}[now] + ", once opened" * (len(left) < len(CARDS_IN))] += 1
            cards = now
        line(f"Of {kills} kills, the folder held", dict(found))
