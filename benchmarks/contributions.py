"""`why` beside the survshap package, which this needs installed; its memory with 300 features; and its time."""

import subprocess
import sys
import tempfile
import time
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.explaining.settings import NewRows
from anchormap.files.reader import read_table
from anchormap.models.model import Request
from benchmarks.shared import DATA, line

OURS, THEIRS = 40, 3
TIMES = np.linspace(100, 1_000, 10)
WIDE = """
import numpy as np, pandas as pd, anchormap as am, sys
rng = np.random.default_rng(0)
x = pd.DataFrame(rng.normal(size=(3_000, 300))).add_prefix("x")
table = x.assign(time=rng.exponential(np.exp(-x["x0"])), event=rng.random(3_000) < 0.7)
am.save(am.explain(table, time="time", event="event", search="quick", clusters=2, quiet=True), sys.argv[1], quiet=True)
"""


def run(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def error(found, exact):
    return np.abs(found - exact).max() / np.abs(exact).max()


def beside_survshap(result, cohort):
    """Both explain the same ensemble's curves against the same background, and are judged by exact values."""
    from survshap import PredictSurvSHAP, SurvivalModelExplainer

    fitted, patients = result.fitted, cohort.query("split != 'train'").head(OURS)
    model = fitted.model(given := NewRows(net=True))
    game = fitted.game(fitted.read(Request(read_table(patients.head(THEIRS))), given), given)
    names, chosen = game.players, game.chosen
    with patch("anchormap.attribution.shapley.HYBRIDS", 1e9):
        exact = game.shapley_values(TIMES)[1][:, :, 1:]
    ours = game.shapley_values(TIMES)[1][:, :, 1:]
    start = time.perf_counter()
    result.why(row=list(patients["id"]))
    line(
        "anchormap: patients a second, and worst error",
        OURS / (time.perf_counter() - start),
        max(map(error, ours, exact)),
    )

    # Their frames hold row numbers, which spares them all the cost of encoding.
    numbers = pd.DataFrame(
        np.repeat(np.arange(len(chosen) + THEIRS)[:, None], len(names), axis=1), columns=names, dtype=float
    )

    def curves(_, frame):
        return [lambda times, own=own: own for own in 1 - game.answers(np.asarray(frame).astype(int), TIMES)[:, 1:]]

    y = np.rec.fromarrays([np.ones(len(chosen), bool), np.linspace(1, 2_000, len(chosen))], names="event,time")
    explainer = SurvivalModelExplainer(model, numbers[: len(chosen)], y, predict_survival_function=curves)
    for orders in (25, 100):
        start, errors = time.perf_counter(), []
        for at in range(THEIRS):
            theirs = PredictSurvSHAP(calculation_method="sampling", B=orders, random_state=at)
            theirs.fit(explainer, numbers.iloc[[len(chosen) + at]], timestamps=TIMES)
            means = theirs.result[theirs.result["B"] == 0].set_index("variable_name").filter(like="t = ").loc[names]
            errors.append(error(-means.to_numpy(), exact[at]))
        line(f"survshap, {orders} orders", THEIRS / (time.perf_counter() - start), max(errors))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, flags = DATA / "support/cohort.csv", ["--id", "id", "--time", "time", "--event", "event", "--split", "split"]
    with tempfile.TemporaryDirectory() as folder:
        run("-c", WIDE, f"{folder}/wide")
        peak = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)"
        script = f"import anchormap as am; am.load('{folder}/wide').why(row=[1, 2, 3]); {peak}"
        line("Peak MB with 300 features", subprocess.check_output([sys.executable, "-c", script], text=True).strip())
        whole = run("-m", "anchormap", "explain", path, *flags, "--out", f"{folder}/support")
        one = run("-m", "anchormap", "why", f"{folder}/support", "--row", "p0001", "--out", f"{folder}/why")
        line("Seconds of explain, and of why", whole, one)
        beside_survshap(am.load(f"{folder}/support"), pd.read_csv(path))
