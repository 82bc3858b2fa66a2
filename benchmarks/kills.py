"""Kill a second run into one folder at 20 random moments, half of them while it writes."""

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
from benchmarks.shared import line

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table, out = Path(scratch, "table.csv"), Path(scratch, "out")
        am.datasets.simulate_hospitals(600)[0].to_csv(table, index=False)
        command = [sys.executable, "-m", "anchormap", "cards", table, "--id", "id", "--out", out, "--cards"]
        subprocess.run([*command, "10"], capture_output=True, check=True)
        rng, found, cards = np.random.default_rng(0), Counter(), 10
        for attempt in range(20):
            wanted, drafts = 11 + attempt, set(out.glob(".anchormap-draft-*"))
            run = subprocess.Popen([*command, str(wanted)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while attempt % 2 and run.poll() is None and set(out.glob(".anchormap-draft-*")) <= drafts:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.5 if attempt % 2 else 3))
            run.kill()
            run.wait()
            now = len(am.load(out).cards)
            files = {
                now,
                len(pd.read_csv(out / "tables/cards.csv")),
                json.loads((out / "summary.json").read_text())["settings"]["cards"],
            }
            found["mixed" if len(files) > 1 else {cards: "old", wanted: "new"}[now]] += 1
            cards = now
        line("Of 20 kills, the folder opened as", dict(found))
