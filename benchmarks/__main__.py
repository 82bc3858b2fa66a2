"""`python -m benchmarks [CASE...]`: each case beside its peer, with time and peak memory, as a Markdown table."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import anchormap as am
from anchormap.files.writing import write_csv
from benchmarks.shared import DATA, hospitals, line

SCRATCH = Path(tempfile.gettempdir(), "anchormap-benchmarks")
OUTCOME = ["--id", "id", "--time", "time", "--event", "event"]
ROOT, RELEASE = Path(__file__).parents[1], "c89e94a"
HOSPITALS = DATA / "hospitals/2016-10"
SUPPORT = ["explain", DATA / "support/cohort.csv", *OUTCOME, "--split", "split"]
READY = ["explain", DATA / "support/embedded.csv", *OUTCOME, "--split", "split", "--embedding", "emb_*"]
READY += ["--log-risk", "log_risk", "--drop", "cluster", "--baseline", DATA / "support/baseline.csv"]
CARDS = ["cards", HOSPITALS / "hospitals.csv", "--id", "provider_id", "--dictionary", HOSPITALS / "dictionary.csv"]


def run(*arguments, source=None, is_watched=True):
    """Seconds, the peak memory in GB of the process and its children if it `is_watched`, and what it printed."""
    env = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as printed:
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdout=printed, stderr=subprocess.STDOUT, env=env
        )
        while is_watched and process.poll() is None:
            with suppress(psutil.Error):
                # A fork shares most of its pages with its parent, so only a child's own are added.
                own = sum(each.memory_full_info().uss for each in process.children(recursive=True))
                peak = max(peak, process.memory_info().rss + own)
            time.sleep(0.01 if time.perf_counter() < start + 2 else 0.1)
        process.wait()
        printed.seek(0)
        text = printed.read()
    if process.returncode:
        raise RuntimeError(text)
    return time.perf_counter() - start, peak / 1e9, text


def command(*arguments, **manner):
    return *run("-m", "anchormap", *arguments, **manner)[:2], ""


def peer(name):
    _, memory, text = run("-m", "benchmarks.peers", name)
    seconds, note = text.splitlines()[-1].split("|")
    return float(seconds), memory, note


def row(case, ours, against="", theirs=None):
    def cell(result):
        return (
            f"{result[0]:.{2 if result[0] < 1 else 1 if result[0] < 30 else 0}f} s, {result[1]:.2f} GB"
            + f"; {result[2]}" * bool(result[2])
        )

    ratio = theirs and theirs[0] / ours[0]
    verdict = "" if not theirs else f"{ratio:.2f} times as fast" if ratio >= 1 else f"{1 / ratio:.2f} times the time"
    line(case, cell(ours), f"{against}: {cell(theirs)}" if theirs else "", verdict)


def search():
    theirs = peer("pycox_search")
    row("The 96-net search on SUPPORT", peer("stacked_search"), "pycox, one net at a time", theirs)
    whole = command(*SUPPORT, "--net", "deepsurv", "--out", SCRATCH / "support")
    row("The whole `explain` on SUPPORT", whole, "That pycox search", (*theirs[:2], ""))


def mixtures():
    """Short runs are noisy, so each side is the median of seven, taken in turns."""
    turns = [[peer(name) for name in ("batched_mixtures", "single_mixtures")] for _ in range(7)]
    ours, theirs = (sorted(runs)[3] for runs in zip(*turns, strict=True))
    row("Mixtures, k = 2..10, 100 restarts", ours, "One restart at a time", theirs)


def rating_nets():
    row("The 100 nets of `organize`", peer("stacked_rating_nets"), "In turn", peer("rating_nets_in_turn"))


def explain_once(arguments, source, is_watched=True):
    with tempfile.TemporaryDirectory(dir=SCRATCH) as out:
        return command(*arguments, "--out", out, source=source, is_watched=is_watched)


def organize_once(source, is_watched):
    """Each version's own simulated rater rates its own cards, outside the timing."""
    rate = "import sys, pandas, anchormap as am; out, quality = sys.argv[1:]; "
    rate += "truth = pandas.read_pickle(quality); "
    rate += "am.datasets.simulate_ratings(am.load(out), truth).to_csv(out + '/ratings.csv', index=False)"
    with tempfile.TemporaryDirectory(dir=SCRATCH) as out:
        first = command(*CARDS, "--out", out, source=source, is_watched=is_watched)
        run("-c", rate, out, SCRATCH / "quality.pickle", source=source)
        second = command("organize", out, "--ratings", Path(out, "ratings.csv"), source=source, is_watched=is_watched)
    return first[0] + second[0], max(first[1], second[1]), ""


def both_sources():
    """This version's source, and the last release's."""
    archive, unpacked = SCRATCH / f"{RELEASE}.zip", SCRATCH / RELEASE
    subprocess.run(["git", "archive", "--output", archive, RELEASE, "src"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, unpacked)
    sources = [ROOT / "src", unpacked / "src"]
    run("-m", "compileall", "-q", *sources)
    return sources


def beside_release(case, once, runs=5):
    """A whole command beside the last release's: each side is the median of its runs, taken in turns.

    Watching the memory takes a tenth of a core, so that has a run of its own.
    """
    sources = both_sources()
    peaks = [once(source, True)[1] for source in sources]
    turns = [[once(source, False)[0] for source in sources] for _ in range(runs)]
    ours, theirs = ((seconds, peak, "") for seconds, peak in zip(np.median(turns, axis=0), peaks, strict=True))
    row(case, ours, RELEASE, theirs)


def support():
    beside_release("`explain` on SUPPORT, in folds", partial(explain_once, [*SUPPORT[:-2], "--drop", "split"]))


def support_split():
    beside_release("`explain` on SUPPORT, with its own split", partial(explain_once, SUPPORT))
    beside_release("`explain` on its ready embedding", partial(explain_once, READY))


def ranking():
    pd.to_pickle(hospitals()[1], SCRATCH / "quality.pickle")
    beside_release("`cards` and `organize` on the hospitals", organize_once)


def frozen_files(rows=10_000, width=1_536):
    """A simulated cohort, and an embedding with a decaying spectrum that knows three of its columns."""
    rng, cohort = np.random.default_rng(0), am.datasets.simulate_cohort(rows)
    known = np.column_stack([cohort["cancer"] == "metastatic", cohort["creatinine"] > 1.6, cohort["age"] > 70])
    hidden = np.column_stack([3 * known, rng.normal(size=(rows, width - 3)) / np.arange(1, width - 2) ** 0.5])
    np.save(SCRATCH / "frozen.npy", (hidden @ np.linalg.qr(rng.normal(size=(width, width)))[0]).astype("float32"))
    write(cohort, SCRATCH / "frozen.csv")
    return ["explain", SCRATCH / "frozen.csv", *OUTCOME, "--embedding", SCRATCH / "frozen.npy"]


def frozen():
    beside_release("`explain` on a frozen embedding, 10,000 by 1,536", partial(explain_once, frozen_files()), runs=1)


def wide_history_files(rows=1_000, measures=500):
    """A simulated history, with further measures of noise that are each taken at a third of the visits."""
    rng, (table, visits, _) = np.random.default_rng(0), am.datasets.simulate_histories(rows)
    noise = rng.normal(50, 10, (len(visits), measures - 4)).round(1)
    noise[rng.random(noise.shape) > 1 / 3] = np.nan
    write(table, SCRATCH / "followed.csv")
    visits.reset_index(drop=True).join(pd.DataFrame(noise).add_prefix("lab_")).to_parquet(SCRATCH / "visits.parquet")
    given = ["--id", "id", "--time", "months", "--event", "event", "--history-time", "month", "--landmark", 12]
    return ["explain", SCRATCH / "followed.csv", *given, "--history", SCRATCH / "visits.parquet"]


def wide_history():
    beside_release("`explain` on a history of 500 measures", partial(explain_once, wide_history_files()), runs=1)


def registry(rows, features=30):
    """A simulated cohort as a CSV file, with a 64-wide embedding and a baseline beside it."""
    if not (path := SCRATCH / f"registry-{rows}-{features}.csv").exists():
        rng, cohort = np.random.default_rng(0), am.datasets.simulate_cohort(rows)
        known = np.column_stack([cohort["cancer"] == "metastatic", cohort["creatinine"] > 1.6, cohort["age"] > 70])
        embedding = known @ rng.normal(size=(3, 64)) + rng.normal(size=64) + rng.normal(size=(rows, 64))
        np.save(
            path.with_suffix(".npy"), (embedding / np.linalg.norm(embedding, axis=1, keepdims=True)).astype("float32")
        )
        pd.DataFrame({"time": np.arange(1, 8_500) / 100}).eval("cumulative_hazard = time / 70").to_csv(
            SCRATCH / "baseline.csv", index=False
        )
        noise = pd.DataFrame(rng.normal(size=(rows, features - 10)).round(3)).add_prefix("x")
        write(
            cohort.assign(time=cohort["time"] + rng.random(rows).round(6), risk=known @ [1.6, 1.1, 0.6]).join(noise),
            path,
        )
    return path


def write(frame, path):
    with path.open("wb") as stream:
        write_csv(frame, stream)


def explain_registry(rows, is_ready):
    path = registry(rows)
    flags = ["--embedding", path.with_suffix(".npy"), "--log-risk", "risk", "--baseline", SCRATCH / "baseline.csv"]
    return command(
        "explain",
        path,
        *OUTCOME,
        *(flags if is_ready else ["--drop", "risk"]),
        "--out",
        SCRATCH / f"registry-{rows}-{is_ready}",
    )


def million_ready():
    row(
        "`explain`, a ready 64-wide embedding, 1,000,000 rows by 30",
        explain_registry(10**6, True),
        "100,000 rows",
        explain_registry(10**5, True),
    )


def million_trained():
    row(
        "`explain` with training, 1,000,000 rows by 30",
        explain_registry(10**6, False),
        "100,000 rows",
        explain_registry(10**5, False),
    )


def million_applied():
    explain_registry(10**5, False)
    tables = [
        command("apply", SCRATCH / "registry-100000-False", registry(rows), "--out", SCRATCH / "placed.csv")
        for rows in (10**6, 10**5)
    ]
    row("`apply` to 1,000,000 rows", tables[0], "100,000 rows", tables[1])


def million_validated():
    fitted = SCRATCH / "to-validate"
    command("explain", registry(10**4), *OUTCOME, "--drop", "risk", "--out", fitted)
    large, small = (
        command("validate", fitted, registry(rows), "--out", SCRATCH / f"validated-{rows}") for rows in (10**6, 10**5)
    )
    row("`validate` on 1,000,000 rows by 30", large, "100,000 rows", small)


def compare_periods(rows):
    """Simulated hospitals, and the same ones later with a little noise on every measure."""
    table, dictionary, quality = am.datasets.simulate_hospitals(rows)
    rng = np.random.default_rng(0)
    later = {
        name: (table[name] + rng.normal(0, 0.3 * table[name].std(), rows)).round(2) for name in dictionary["column"]
    }
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        write(table.assign(**later), Path(folder, "later.csv"))
        deck = am.make_cards(table, id="id", dictionary=dictionary, quiet=True)
        am.save(am.organize(deck, am.datasets.simulate_ratings(deck, quality), quiet=True), Path(folder, "fitted"))
        return command("compare", Path(folder, "fitted"), Path(folder, "later.csv"), "--out", Path(folder, "changes"))


def million_compared():
    row("`compare` on 1,000,000 rows by 20", compare_periods(10**6), "100,000 rows", compare_periods(10**5))


def genes():
    result = command("explain", registry(500, 20_000), *OUTCOME, "--drop", "risk", "--out", SCRATCH / "genes")
    row(
        "`explain`, 500 rows by 20,000",
        (*result[:2], f"a page of {(SCRATCH / 'genes/report.html').stat().st_size / 1e6:.1f} MB"),
    )


def cards_and_organize(rows, source):
    """Simulated hospitals, widened to 70 measures with noisy copies of their 20."""
    table, dictionary, quality = am.datasets.simulate_hospitals(rows)
    if not (path := SCRATCH / f"hospitals-{rows}.csv").exists():
        rng, copies = np.random.default_rng(0), dictionary["column"].sample(50, replace=True, random_state=0)
        more = {
            f"copy_{at}": (
                table[name].sample(frac=0.7, random_state=at) + rng.normal(0, table[name].std(), round(0.7 * rows))
            ).round(1)
            for at, name in enumerate(copies)
        }
        write(table.join(pd.DataFrame(more)), path)
    write(dictionary, SCRATCH / "dictionary.csv")
    out = Path(tempfile.mkdtemp(dir=SCRATCH, prefix=f"atlas-{rows}-"))
    first = command(
        "cards", path, "--id", "id", "--dictionary", SCRATCH / "dictionary.csv", "--out", out, source=source
    )
    write(am.datasets.simulate_ratings(am.load(out), quality), out / "ratings.csv")
    second = command("organize", out, "--ratings", out / "ratings.csv", source=source)
    return (
        first[0] + second[0],
        max(first[1], second[1]),
        f"a page of {(out / 'report.html').stat().st_size / 1e6:.1f} MB",
    )


def half_million():
    ours, theirs = (cards_and_organize(500_000, source) for source in both_sources())
    row("`cards` and `organize`, 500,000 rows by 70", ours, RELEASE, theirs)


def histories():
    """Ten times the measurements are the same stays' lines, each repeated at nearby moments with a little noise."""
    lines, rng = pd.read_parquet(DATA / "histories/icu-measurements.parquet"), np.random.default_rng(0)
    many = lines.loc[lines.index.repeat(10)].astype({"measure": "category"})
    many["day"] = (many["day"] - rng.random(len(many)) / 50).clip(lower=0).round(4)
    many.assign(value=(many["value"] * rng.normal(1, 0.01, len(many))).round(2)).to_parquet(
        SCRATCH / "many.parquet", index=False
    )
    del many
    given = ["explain", DATA / "histories/icu.csv", *OUTCOME, "--history-time", "day", "--long", "measure", "value"]
    once, tenfold = (
        explain_once([*given, "--landmark", 2, "--history", path], None)
        for path in (DATA / "histories/icu-measurements.parquet", SCRATCH / "many.parquet")
    )
    support = explain_once([*SUPPORT[:-2], "--drop", "split"], None)
    row("`explain` on intensive care, 1.6 million readings", once, "SUPPORT", support)
    row("The same with 16 million", tenfold, "1.6 million", once)


def start():
    best = [
        min(run(*arguments)[:2] for _ in range(5))
        for arguments in (("-m", "anchormap", "--help"), ("-c", "import pandas"))
    ]
    row("`anchormap --help`", (*best[0], ""), "`import pandas`", (*best[1], ""))


CASES = [
    search,
    mixtures,
    rating_nets,
    million_ready,
    million_trained,
    million_applied,
    million_validated,
    million_compared,
    genes,
    histories,
    half_million,
    start,
    support,
    support_split,
    ranking,
    frozen,
    wide_history,
]

if __name__ == "__main__":
    SCRATCH.mkdir(exist_ok=True)
    line("Case", "anchormap", "Beside it", "Ratio")
    line(*["---"] * 4)
    by_name = {case.__name__: case for case in CASES}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
