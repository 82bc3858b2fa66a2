"""Read every real file, without training, and list each doubt or refusal: `python -m benchmarks.clean_files`."""

from anchormap import InputError
from anchormap.catalogue.codes import Urgency
from anchormap.cli.checking import check
from anchormap.cli.options import CheckSettings
from anchormap.tables.features import Unusable
from benchmarks.shared import DATA, line

PLAIN = {"time": "time", "event": "event"}
OUTCOMES = {
    "cohorts/flchain.csv": PLAIN,
    "cohorts/rhc.csv": PLAIN,
    "cohorts/vlbw.csv": PLAIN,
    "designs/case-cohort.csv": {"id": "id", "time": "days", "event": "relapse"},
    "designs/competing.csv": {"id": "id", "time": "months", "event": "cause", "event_value": 1},
    "designs/late-entry.csv": {"id": "id", "time": "exit_age", "event": "death"},
    "designs/start-stop.csv": {},
    "designs/trial.csv": {"id": "id", "time": "days", "event": "death"},
    "designs/two-eyes.csv": {"id": "id", "time": "months", "event": "blind"},
    "rotterdam-gbsg/cohort.csv": PLAIN,
    "support/as-published.csv": {"time": "d.time", "event": "death"},
    "support/cohort.csv": PLAIN,
    "support/embedded.csv": PLAIN,
}
PUBLISHED = {
    "id": ("Provider ID", "Provider Number"),
    "long": (("Measure ID", "Score"), ("Measure Name", "Excess Readmission Ratio")),
}


def doubts(paths, options):
    try:
        (read,) = check(paths, CheckSettings(**options))
    except InputError as error:
        return [f"Refused: {error}"]
    mixed = read.columns.loc[read.columns["note"] == Unusable.MIXED_UNITS, "column"]
    leading = [notice.message for notice in read.notices if notice.urgency == Urgency.LEADS]
    return [*leading, *(f"'{name}' is in mixed units" for name in mixed)]


def main():
    runs = {name: ([DATA / name], options) for name, options in OUTCOMES.items()}
    for name in ("hospitals/2013/hospitals.csv", "hospitals/2016-10/hospitals.csv", "tables/college_scorecard.csv"):
        runs[name] = [DATA / name], {}
    for path in (*sorted((DATA / "indices").glob("*/*.csv")), DATA / "tcga" / "patients.csv"):
        runs[str(path.relative_to(DATA))] = [path], {}
    runs["hospitals/as-published"] = sorted((DATA / "hospitals" / "as-published").glob("*.csv")), PUBLISHED
    for name, (paths, options) in runs.items():
        line(name, " ".join(doubts(paths, options)) or "none")


if __name__ == "__main__":
    main()
