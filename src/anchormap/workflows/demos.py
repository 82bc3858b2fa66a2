"""Each workflow on simulated data, labelled as simulated."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from anchormap import datasets
from anchormap.tables.reader import read_table
from anchormap.workflows.explain import explain
from anchormap.workflows.explanation import Explanation


def _labelled(result: Any, label: str) -> Any:
    return replace(result, findings=(label, *result.findings))


def survival_demo(*, seed: int, quiet: bool) -> Explanation:
    cohort = read_table(datasets.simulate_cohort(seed=seed), name="A simulated cohort")
    names = {
        "column": ["time", "albumin", "creatinine"],
        "name": ["months", "albumin (g/dL)", "creatinine (mg/dL)"],
    }
    result = explain(cohort, id="id", time="time", event="event", dictionary=names, seed=seed, quiet=quiet)
    planted = "metastatic cancer, high creatinine, and old age with low albumin"
    return _labelled(result, f"These patients are simulated. The planted risks are {planted}.")


DEMOS: dict[str, Callable[..., Any]] = {"survival": survival_demo}
