"""The same runs on the processor and on a GPU: their seconds, their results, and whether the GPU's repeat."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch

import anchormap as am
from benchmarks.shared import line

OUTCOME = {"time": "time", "event": "event", "quiet": True}


def judged(summary):
    """The net's own concordance, also where the formula is handed over."""
    return summary["net_concordance"]["test"]


def table(device, rows=3_000, **options):
    cohort = am.datasets.simulate_cohort(rows)
    result = am.explain(cohort, id="id", device=device, **OUTCOME, **options)
    with tempfile.TemporaryDirectory() as out:
        am.save(result, out, quiet=True)
        here, there = (each.apply(cohort).select_dtypes("number") for each in (am.load(out), result))
    np.testing.assert_allclose(here, there, atol=1e-5)
    return judged(result.summary)


def command(device):
    with tempfile.TemporaryDirectory() as folder:
        am.datasets.simulate_cohort(3_000).to_csv(path := Path(folder, "cohort.csv"), index=False)
        flags = ["--time", "time", "--event", "event", "--id", "id", "--device", device, "--quiet"]
        subprocess.run(
            [sys.executable, "-m", "anchormap", "explain", path, *flags, "--out", Path(folder, "out")],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        return judged(json.loads(Path(folder, "out", "summary.json").read_text(encoding="utf-8")))


def deephit(device):
    return table(device, net="deephit")


def large_table(device):
    return table(device, 200_000)


def images(device):
    patients, pixels = am.datasets.survival_digits()
    return judged(am.explain(patients[["time", "event"]], images=pixels, device=device, **OUTCOME).summary)


class Fusion(torch.nn.Module):
    """Attention over a bag of tiles, joined with a vector."""

    def __init__(self):
        super().__init__()
        self.tile, self.attend = torch.nn.Linear(1_024, 256), torch.nn.Linear(256, 1)
        self.head = torch.nn.Linear(256 + 1, 1)
        torch.nn.init.ones_(self.head.weight[:, -1])

    def forward(self, tiles, marker):
        hidden = self.tile(tiles).relu()
        pooled = (self.attend(hidden).softmax(dim=-2) * hidden).sum(dim=-2)
        return self.head(torch.cat([pooled, marker], dim=-1))


def users_net(device):
    torch.manual_seed(0)
    cohort = am.datasets.simulate_cohort(300)
    inputs = {
        "tiles": [torch.randn(500 + row, 1_024) for row in range(len(cohort))],
        "marker": np.log(cohort[["creatinine"]].fillna(1).to_numpy("float32")),
    }
    model = am.from_torch(Fusion(), inputs, head="log_hazard", device=device)
    return judged(am.explain(cohort, id="id", model=model, device=device, **OUTCOME).summary)


def ranking(device, method="paper"):
    hospitals, dictionary, quality = am.datasets.simulate_hospitals()
    deck = am.make_cards(hospitals, id="id", dictionary=dictionary, quiet=True)
    ratings = am.datasets.simulate_ratings(deck, quality)
    atlas = am.organize(deck, ratings, device=device, quiet=True, **({"method": method} if method else {}))
    return atlas.scores.set_index("id")["score"].corr(quality, method="spearman")


def ranking_map(device):
    return ranking(device, None)


def timed(case, device):
    start = time.perf_counter()
    return float(case(device)), f"{time.perf_counter() - start:.1f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    cases = {
        case.__name__: case for case in (table, command, deephit, large_table, images, users_net, ranking, ranking_map)
    }
    line("Case", "Processor", "", torch.cuda.get_device_name(), "", "A second run differs by")
    for name in sys.argv[1:] or cases:
        first, processor, second = (timed(cases[name], device) for device in ("cuda", "cpu", "cuda"))
        line(
            name, f"{processor[0]:.4f}", processor[1], f"{second[0]:.4f}", second[1], f"{abs(first[0] - second[0]):.1g}"
        )
