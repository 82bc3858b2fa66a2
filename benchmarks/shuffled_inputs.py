"""How often the interval of the concordance that shuffling loses holds the truth.

A linear net reads a strong input, a weak one and one of noise. The truth is lifelines' loss on a large cohort.
"""

import argparse
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from lifelines.utils import concordance_index

import anchormap as am
from anchormap.evaluation.judge import Judge
from anchormap.explaining.shuffling import shuffled_inputs
from anchormap.files.reader import read_table
from anchormap.runtime import Runtime
from anchormap.survival.reading import structured_outcome

NAMES, EFFECTS, WEIGHTS = ("strong", "weak", "noise"), np.array([1, 0.3, 0]), np.array([1, 0.3, 0.3])


class Net(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = torch.nn.Linear(3, 1)
        self.head.weight.data = torch.tensor(WEIGHTS[None]).float()

    def forward(self, **inputs: torch.Tensor) -> Any:
        return self.head(torch.stack([inputs[name] for name in NAMES], dim=1))


def cohort(size: int, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    inputs = rng.normal(size=(size, 3))
    time, end = rng.exponential(np.exp(-inputs @ EFFECTS)), rng.exponential(size=size)
    return inputs, np.minimum(time, end), time < end


def losses(size: int, seed: int) -> pd.DataFrame:
    inputs, time, event = cohort(size, np.random.default_rng(seed))
    outcome = structured_outcome(np.rec.fromarrays([event, time], names=["event", "time"]), size)
    model = am.from_torch(Net(), dict(zip(NAMES, inputs.T, strict=True)), head="log_hazard")
    fit, rows = SimpleNamespace(outputs=model.outputs(read_table(pd.DataFrame({"time": time})))), np.arange(size)
    study: Any = SimpleNamespace(
        judge=Judge(outcome, rows, rows, 0 * rows, seed),
        fitted=SimpleNamespace(fits=[fit], fold=0 * rows),
        cohort=SimpleNamespace(outcome=outcome),
        is_withheld=False,
        seed=seed + 1,
    )
    return shuffled_inputs(study, Runtime()).tables["shuffled_inputs"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    runs, large = (10, 5_000) if parser.parse_args().small else (300, 100_000)
    inputs, time, event = cohort(large, np.random.default_rng(runs))
    whole, truth = concordance_index(time, -inputs @ WEIGHTS, event), {}
    for at, name in enumerate(NAMES):
        mixed = np.where(np.arange(3) == at, inputs[::-1], inputs)
        truth[name] = whole - concordance_index(time, -mixed @ WEIGHTS, event)
    found = pd.concat([losses(300, seed) for seed in range(runs)], ignore_index=True)
    found["truth"] = found["input"].map(truth)
    found["covered"] = found["truth"].between(found["lost_low"], found["lost_high"])
    found["clear"], found["worst"] = found["lost_low"] > 0, (found["lost"] - found["truth"]).abs()
    print(found.groupby("input").agg(dict.fromkeys(["truth", "lost", "covered", "clear"], "mean") | {"worst": "max"}))


if __name__ == "__main__":
    main()
