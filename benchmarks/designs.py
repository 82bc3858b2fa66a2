"""Under each design: how far predicted risks are from the truth, and how long training takes."""

import numpy as np

import anchormap as am
from benchmarks.shared import line
from benchmarks.simulated import HORIZON, simulate_design

DESIGNS = [(), ("entry",), ("weights",), ("strata",), ("competing",), ("entry", "weights", "strata", "competing")]


def run(rows, designs, seed, *, declared=True):
    """The mean error on fresh rows, and the seconds of training and of all stages."""
    table = simulate_design(rows, designs, seed=seed)
    fresh = simulate_design(2_000, {"strata", "competing"} & set(designs), seed=1_000 + seed)
    flags = {name: name for name in designs if name != "competing" and declared}
    if not declared:
        table["event"] = table["event"] == 1
    result = am.explain(
        table, time="time", event="event", event_value=1 if declared else None, features="x*", quiet=True, **flags
    )
    risk, seconds = result.apply(fresh, horizon=HORIZON).filter(like="risk_").iloc[:, 0], result.summary["seconds"]
    return np.abs(risk - fresh["truth"]).mean(), seconds["model"] / len(table) * 10_000, sum(seconds.values())


if __name__ == "__main__":
    run(600, (), 0)
    line("Design", "Median error", "Worst", "Ignoring the design", "Training, s per 10,000 rows")
    for designs in DESIGNS:
        errors, training, _ = np.array([run(12_000, designs, seed) for seed in range(3)]).T
        ignored = run(12_000, designs, 0, declared=False)[0] if designs else ""
        line(" + ".join(designs) or "none", np.median(errors), errors.max(), ignored, np.median(training))
    line("All four, seconds for 12,000 and 120,000 rows", *(run(rows, DESIGNS[-1], 0)[2] for rows in (12_000, 120_000)))
