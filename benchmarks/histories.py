"""`python -m benchmarks.histories [PART...]`: models of histories beside their rivals, in the same folds."""

import sys
import warnings

import numpy as np
import pandas as pd
import torch
import xgboost

import anchormap as am
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome
from benchmarks.shared import DATA, line

HOME = DATA / "histories"
ICU = {"id": "id", "time": "time", "event": "event", "history_time": "day", "long": ("measure", "value"), "landmark": 2}
BOOSTING = {"objective": "survival:cox", "eta": 0.03, "max_depth": 3, "subsample": 0.5, "colsample_bytree": 0.3}


def folds_of(result, ids):
    return result.tables["folds"].astype({"id": int}).set_index("id")["fold"][ids].to_numpy()


def held_out(learn, x, outcome, fold):
    """Pairs are compared within a fold, as in the report."""
    risk = np.zeros(len(x))
    for at in np.unique(fold):
        risk[fold == at] = learn(x[fold != at], outcome.take(fold != at))(x[fold == at])
    within = Outcome(outcome.time, outcome.event, outcome.competing, stratum=fold - fold.min())
    return concordance_statistic(risk, within).value


def boosting(x, outcome):
    rows = xgboost.DMatrix(x, np.where(outcome.event, outcome.time, -outcome.time))
    model = xgboost.train(BOOSTING | {"min_child_weight": 5, "max_bin": 32}, rows, 400)
    return lambda new: model.predict(xgboost.DMatrix(new), output_margin=True)


def recurrent(x, outcome):
    """A GRU of the sequence, stopped on a fifth of the rows."""
    torch.manual_seed(0)
    gru, head = torch.nn.GRU(x.shape[2], 32, batch_first=True), torch.nn.Linear(32, 1)
    steps, (held, taught) = (
        torch.optim.AdamW([*gru.parameters(), *head.parameters()], 3e-3),
        np.split(np.arange(len(x)), [len(x) // 5]),
    )

    def risk(rows, dropout=0.0):
        return head(gru(torch.nn.functional.dropout(torch.from_numpy(rows), dropout))[1][0])[:, 0]

    best, kept, rng = 0.0, None, np.random.default_rng(0)
    for _ in range(15):
        for batch in np.array_split(rng.permutation(taught), len(taught) // 128):
            batch = batch[np.argsort(-outcome.time[batch])]
            own = risk(x[batch], 0.3)
            steps.zero_grad()
            (own.logcumsumexp(0) - own)[outcome.event[batch]].mean().backward()
            steps.step()
        if (now := concordance_statistic(risk(x[held]).detach().numpy(), outcome.take(held)).value) > best:
            best, kept = now, [each.detach().clone() for each in steps.param_groups[0]["params"]]
    for each, value in zip(steps.param_groups[0]["params"], kept, strict=True):
        each.data = value
    return lambda new: risk(new).detach().numpy()


def sequences(table, lines, fixed):
    """Twelve steps, each with every measure's latest rank, whether it was taken, and the table's columns."""
    ranked = lines.assign(
        step=(lines["day"] * 6).clip(upper=11).astype(int), value=lines.groupby("measure")["value"].rank(pct=True)
    )
    grid = ranked.pivot_table("value", ["id", "step"], "measure").reindex(
        pd.MultiIndex.from_product([table["id"], range(12)])
    )
    latest = (grid.groupby(level=0).ffill().fillna(0.5) - 0.5) * 3.5
    steady = ((fixed - fixed.mean()) / fixed.std()).fillna(0).to_numpy().repeat(12, axis=0)
    return np.hstack([latest, grid.notna(), steady]).astype("float32").reshape(len(table), 12, -1)


def intensive_care():
    table, lines = pd.read_csv(HOME / "icu.csv"), pd.read_parquet(HOME / "icu-measurements.parquet")
    result = am.explain(table, history=lines, **ICU, quiet=True)
    slopes = result.tables["performance"].query("measure == 'calibration_slope'")["value"]
    for each in result.tables["models"].itertuples():
        line("Intensive care", each.model, each.concordance)
    said = result.summary["comparison"]
    line("Delivered, terms, slopes", said["use"], result.summary["concordance"]["test"], said["formula_terms"], *slopes)
    made = (
        lines.sort_values("day")
        .groupby(["id", "measure"])["value"]
        .agg(["first", "last", "min", "max", "mean", "std", "count"])
    )
    made = made.assign(change=made["last"] - made["first"]).unstack().reindex(table["id"])
    fixed = pd.get_dummies(table[["age", "sex", "height", "unit"]]).astype(float)
    outcome, fold = (
        Outcome.of(table["time"].to_numpy() - 2.0, table["event"].to_numpy() == 1),
        folds_of(result, table["id"]),
    )
    outcome = outcome.until(result.window)[1]
    line("Boosting on hand-made summaries", held_out(boosting, np.hstack([made, fixed]), outcome, fold))
    line("A GRU of the sequence", held_out(recurrent, sequences(table, lines, fixed), outcome, fold))


def other_stays():
    """Fitted on one set of stays, and validated on the other. Choose nothing by it: it runs only when it is named."""
    result = am.explain(HOME / "icu.csv", history=HOME / "icu-measurements.parquet", **ICU, quiet=True)
    line("Own folds", result.summary["comparison"]["use"], result.summary["concordance"]["test"], result.window)
    table, lines = pd.read_csv(HOME / "icu-b.csv"), HOME / "icu-b-measurements.parquet"
    for each in result.validate(table, history=lines).tables["performance"].itertuples():
        line(each.measure, each.horizon, each.value)
    placed = table.merge(result.apply(table, history=lines).astype({"id": table["id"].dtype}), on="id").query(
        "time > 2"
    )
    outcome = Outcome.of(placed["time"].to_numpy() - 2.0, placed["event"].to_numpy() == 1)
    risk = placed["log_risk"].fillna(np.inf).to_numpy()  # A stay with no reading gets no risk.
    line("The whole follow-up: stays, concordance", len(risk), concordance_statistic(risk, outcome).value)


def cox(x, outcome):
    beta = fit_cox(x, outcome).beta
    return lambda new: new @ beta


def liver():
    """The rivals take the last values: all of them, with logarithms of the tests; and the five of the Mayo model."""
    table, visits = pd.read_csv(HOME / "liver.csv"), pd.read_csv(HOME / "liver-visits.csv")
    given = {"id": "id", "time": "futime", "event": "status", "event_value": 2, "history_time": "day", "quiet": True}
    for landmark in (730, 1461):
        result, own = am.explain(table, history=visits, landmark=landmark, **given), table[table["futime"] > landmark]
        last = visits[visits["day"] <= landmark].groupby("id").last().drop(columns="day").loc[own["id"]]
        tests = ["bili", "chol", "albumin", "alk.phos", "ast", "platelet", "protime"]
        last[tests] = np.log(last[tests])
        x = last.fillna(last.median()).assign(
            age=own["age"].to_numpy(), trt=own["trt"].to_numpy(), male=(own["sex"] == "m").to_numpy() * 1
        )
        outcome = Outcome.of(own["futime"].to_numpy(float) - landmark, own["status"].to_numpy() == 2)
        outcome = outcome.until(result.window)[1]
        sets = (x, x[["bili", "albumin", "protime", "edema", "age"]])
        rivals = [held_out(cox, each.to_numpy(float), outcome, folds_of(result, own["id"])) for each in sets]
        line("Liver: ours, Cox on all last values, on five", landmark, result.summary["concordance"]["test"], *rivals)


def simulated():
    """A slope alone sets the risk; and then nothing does."""
    given = {"id": "id", "time": "months", "event": "event", "history_time": "month", "quiet": True}
    for seed in range(100, 103):
        table, visits, slope = am.datasets.simulate_histories(seed=seed)
        result, own = am.explain(table, history=visits, landmark=12, **given), table[table["months"] > 12]
        outcome = Outcome.of(own["months"].to_numpy() - 12, own["event"].to_numpy() == 1).until(result.window)[1]
        best = concordance_statistic(slope[own["id"]].to_numpy(), outcome).value
        line("Slope: ours, true", result.summary["concordance"]["test"], best, *result.summary["leading_inputs"][:1])
        shuffled = table.assign(**table[["months", "event"]].sample(frac=1, random_state=seed).reset_index(drop=True))
        result = am.explain(
            shuffled.head(400), history=visits[visits["id"].isin(table["id"][:400])], landmark=[6, 12, 18], **given
        )
        verdicts = [*result.anchors["verdict"], *result.tables["terms"]["verdict"]]
        line("Shuffled: findings, model", verdicts.count("supported"), result.summary["comparison"]["use"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ("intensive_care", "liver", "simulated"):
        globals()[name]()
