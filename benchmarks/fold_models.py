"""Five models with their own axes, in both forms of --fold-column, beside one model's space.

python -m benchmarks.fold_models [--small] [--seeds N]

Three kinds of patient differ in 30 inputs and in hazard. The table has no column that names them, only age and noise.
Models are `turned` copies of one embedding, or small `nets`, each trained on four folds. With `noise`, the kinds are
there and the outcome has nothing to do with them. With `unrelated` it hasn't either, but the models' risks are
right, so no warning withholds the anchors. A kind is found if a supported anchor correlates 0.7 with it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import torch

import anchormap as am

FOLDS, FOUND = 5, 0.7


def trained(inputs, table, taught, seed):
    """A net's last hidden layer and log risk, for every row."""
    torch.manual_seed(seed)
    body = torch.nn.Sequential(torch.nn.Linear(30, 32), torch.nn.ReLU(), torch.nn.Linear(32, 16), torch.nn.Tanh())
    head, own = torch.nn.Linear(16, 1, bias=False), table[taught].sort_values("time", ascending=False)
    x, event = torch.tensor(inputs, dtype=torch.float32), torch.tensor(own["event"].to_numpy() == 1)
    optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], 0.003, weight_decay=0.01)
    for _ in range(40):
        optimiser.zero_grad()
        risk = head(body(x[own.index.to_numpy(copy=True)]))[:, 0]
        (risk.logcumsumexp(0) - risk)[event].mean().backward()
        optimiser.step()
    with torch.no_grad():
        return body(x).numpy(), head(body(x))[:, 0].numpy()


def simulate(rows, models, truth, seed):
    rng = np.random.default_rng(seed)
    kind, fold = rng.integers(3, size=rows), rng.permutation(rows) % FOLDS
    inputs = rng.normal(size=(3, 30))[kind] + 0.8 * rng.normal(size=(rows, 30))
    hazard = {"kinds": kind - 1, "noise": 0 * kind, "unrelated": rng.normal(size=rows)}[truth]
    death, end = rng.exponential(40 * np.exp(-hazard)), rng.uniform(20, 100, rows)
    table = pd.DataFrame({"age": rng.normal(65, 9, rows), "other": rng.normal(size=rows), "fold": fold})
    table = table.assign(time=np.minimum(death, end), event=1 * (death <= end))
    if models == "nets":
        return table, kind, [trained(inputs, table, fold != at, FOLDS * seed + at) for at in range(FOLDS)]
    turns = np.linalg.qr(rng.normal(size=(FOLDS, 30, 30)))[0]
    return table, kind, [(inputs @ turn, hazard + rng.normal(0, 0.3, rows)) for turn in turns]


def forms(table, answers, models):
    """No one net has every row unseen, so the space to match is a turned copy's alone."""
    own = table["fold"].to_numpy(), np.arange(len(table))
    embedding, risk = (np.array(each)[own] for each in zip(*answers, strict=True))
    each = [am.from_arrays(embedding, log_risk=risk) for embedding, risk in answers]
    found = {"one space": (each[0], None)} if models == "turned" else {}
    stacked = am.from_arrays(embedding, log_risk=risk)
    return found | {"all rows": (each, "fold"), "stacked": (stacked, "fold"), "stacked, unsaid": (stacked, None)}


def run(table, kind, model, column):
    try:
        result = am.explain(
            table, time="time", event="event", model=model, fold_column=column, effort="quick", quiet=True
        )
    except am.InputError as error:
        if "--fold-column" not in str(error):
            raise
        return {"refused": 1}
    projections, anchors = result.rows[list(result.anchors["anchor"])], result.anchors
    shares = projections.groupby(table["fold"]).transform("mean").var() / projections.var()
    supported = anchors["anchor"][anchors["verdict"] == "supported"]
    found = [any(projections[name].corr(pd.Series(1.0 * (kind == at))) >= FOUND for name in supported) for at in (0, 2)]
    return {
        "refused": 0,
        "fold_share": shares.max(),
        "both_found": 1 * all(found),
        "supported": 1 * (len(supported) > 0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    given, lines = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for seed in range(1 if given.small else given.seeds):
        for models, truth in (("turned", "kinds"), ("nets", "kinds"), ("nets", "noise"), ("turned", "unrelated")):
            table, kind, answers = simulate(300 if given.small else 600, models, truth, seed)
            for form, (model, column) in forms(table, answers, models).items():
                lines.append({"models": models, "truth": truth, "form": form} | run(table, kind, model, column))
                print(seed, lines[-1], flush=True)
    counts = dict.fromkeys(("refused", "both_found", "supported"), "sum")
    print(
        pd.DataFrame(lines)
        .groupby(["models", "truth", "form"])
        .agg(counts | {"fold_share": ["mean", "max"]})
        .to_string()
    )


if __name__ == "__main__":
    main()
