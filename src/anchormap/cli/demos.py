"""Each workflow on simulated data, labelled as simulated."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from anchormap import datasets
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.run import explain
from anchormap.files.reader import read_table
from anchormap.messages import InputError
from anchormap.models.ready import from_arrays
from anchormap.organizing.asking.dealing import make_cards
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.run import organize
from anchormap.results import Result, Sheets
from anchormap.store.saved import load, saved_kind

R = TypeVar("R", bound=Result)
TABLES = {
    "survival": "A simulated cohort",
    "ratings": "Simulated hospitals",
    "histories": "A simulated cohort with visits",
    "slides": "Simulated slides",
    "images": "Handwritten digits with simulated survival times",
}
"""The table of each demo."""


def _labelled(result: R, label: str) -> R:
    return replace(result, findings=(label, *result.findings))


def survival_demo(*, seed: int, quiet: bool) -> Explanation:
    cohort = read_table(datasets.simulate_cohort(seed=seed), name=TABLES["survival"])
    names = {"column": ["albumin", "creatinine"], "name": ["albumin (g/dL)", "creatinine (mg/dL)"]}
    result = explain(
        cohort, id="id", time="time", event="event", time_unit="months", dictionary=names, seed=seed, quiet=quiet
    )
    planted = "metastatic cancer, high creatinine, and old age with low albumin"
    return _labelled(result, f"These patients are simulated. The planted risks are {planted}.")


def ratings_demo(*, seed: int, quiet: bool) -> Atlas:
    table, dictionary, quality = datasets.simulate_hospitals(seed=seed)
    table = read_table(table, name=TABLES["ratings"])
    deck = make_cards(table, id="id", dictionary=dictionary, noun="hospital", seed=seed, quiet=quiet)
    atlas = organize(deck, datasets.simulate_ratings(deck, quality, noise=0.5, seed=seed), seed=seed, quiet=quiet)
    planted = "mortality 40%, readmission 25%, experience 25% and waiting 10%"
    return _labelled(atlas, f"These hospitals and their rater are simulated. The rater weighs {planted}.")


def images_demo(*, seed: int, quiet: bool) -> Explanation:
    frame, images = datasets.survival_digits(seed=seed)
    table = read_table(frame, name=TABLES["images"])
    result = explain(
        table,
        time="time",
        event="event",
        images=images,
        group="digit",
        noun="image",
        search="quick",
        seed=seed,
        quiet=quiet,
    )
    return _labelled(result, "The times are simulated: each digit has its own, from 8 (shortest) to 0 (longest).")


def histories_demo(*, seed: int, quiet: bool) -> Explanation:
    frame, visits, _ = datasets.simulate_histories(600, seed=seed)
    table, history = read_table(frame, name=TABLES["histories"]), read_table(visits, name="Its simulated visits")
    result = explain(
        table,
        id="id",
        time="months",
        event="event",
        history=history,
        history_time="month",
        landmark=[12, 24],
        search="quick",
        seed=seed,
        quiet=quiet,
    )
    return _labelled(result, "These patients are simulated. The planted risk is how fast the marker rises.")


def slides_demo(*, seed: int, quiet: bool) -> Explanation:
    with TemporaryDirectory() as scratch:
        frame, _ = datasets.simulate_slides(folder := Path(scratch, "simulated-slides"), seed=seed)
        result = explain(
            read_table(frame, name=TABLES["slides"]),
            id="id",
            time="months",
            event="event",
            model=from_arrays(folder),
            item="slide",
            nuisance="site",
            text="report",
            seed=seed,
            quiet=quiet,
        )
    planted = "stage, age, and tiles of necrosis, which no clinical column records"
    return _labelled(result, f"These patients, slides and reports are simulated. The planted risks are {planted}.")


def require_demo(folder: Path, name: str) -> None:
    """Refuse a folder that holds anything but this demo: simulated results never take the place of real ones."""
    if saved_kind(folder) is None:
        return
    result = load(folder)
    if result.summary.get("table") != TABLES[name] or "simulated" not in "".join(result.findings[:1]):
        raise InputError(
            f"'{folder}' holds a result other than this demo, which it would replace. Choose another --out."
        )


def demo_sheet(result: Result) -> tuple[str, Sheets] | None:
    """A sheet for one row of a demo, with its folder's name."""
    if isinstance(result, Atlas):
        middle = result.scores.query("flag == ''").sort_values("rank")["id"]
        return "appeal", _labelled(result.why(row=middle.iloc[len(middle) // 2]), "This hospital is simulated.")
    if isinstance(result, Explanation) and result.fitted.input.is_tabular and not result.fitted.has_head:
        viewed = result.rows[result.rows["split"] == "view"]
        viewed = viewed[viewed["id"].duplicated()] if result.fitted.input.owners else viewed
        row, change = (
            viewed["id"][viewed[result.fitted.anchors[0]].idxmax()],
            () if result.fitted.input.owners else "cancer=none",
        )
        return "patient", _labelled(result.why(row=row, set=change), "This patient is simulated.")
    return None


DEMOS: dict[str, Callable[..., Result]] = {
    "histories": histories_demo,
    "images": images_demo,
    "slides": slides_demo,
    "survival": survival_demo,
    "ratings": ratings_demo,
}
