"""How often the three answers are right for planted columns, and how often any "yes" is false.

python -m benchmarks.probes [--runs N] [--rows N] [--first SEED] [--small]
"""

import argparse
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd

from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.audit.probes import QUESTIONS, probe_columns
from anchormap.files.arrow_files import from_frame
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, category_column, typed_column
from benchmarks.shared import DATA

TRUTH = pd.DataFrame(
    {
        "encoded only": ["yes", "no", "no"],
        "used": ["yes", "yes", "yes"],
        "missed": ["no", "no", "yes"],
        "noise": ["no", "no", "no"],
        "coin": ["no", "no", "no"],
        "200 levels": ["no", "no", "no"],
    },
    QUESTIONS,
).T
DESIGNS = ("plain", "weights", "twice", "skewed")


def audited_of(columns, embedding, risk, outcome):
    fit = SimpleNamespace(outputs=SimpleNamespace(embedding=embedding), part=SimpleNamespace(is_apart=False))
    return Audited(outcome, risk, np.zeros(len(outcome), int), tuple(columns), fits=[fit], rows=np.arange(len(outcome)))


def planted(seed, rows=500, design="plain"):
    """A 32-wide embedding holds two columns under noise of equal variance. The risk reads one of them, and a third
    axis. The log hazard is 0.5 times each of `used`, `missed` and that axis."""
    rng = np.random.default_rng(seed)
    only, used, missed, noise, axis = rng.normal(size=(5, rows))
    latent = rng.normal(size=(rows, 32))
    latent[:, :3] += np.c_[only, used, axis]
    life, end = rng.exponential(np.exp(-0.5 * (used + missed + axis))), rng.exponential(1.5, rows)
    level, coin = rng.integers(200, size=rows), rng.random(rows) < 0.5
    if design == "skewed":
        # A few large levels and many tiny ones, a rare flag, and follow-up that depends on columns that don't matter.
        level, coin = (200 * rng.random(rows) ** 4).astype(int), rng.random(rows) < 0.03
        end *= np.exp(0.7 * noise + 0.7 * rng.normal(size=200)[level])
    numbers = zip(TRUTH.index[:-1], (only, used, missed, np.exp(2 * noise), coin * 1.0), strict=True)
    columns = [Column(name, name, values) for name, values in numbers]
    columns.append(Column("200 levels", "200 levels", level * 1.0, tuple(map(str, range(200)))))
    outcome, taken = Outcome.of(np.minimum(life, end), life < end), np.arange(rows)
    if design == "weights":
        outcome = replace(outcome, weight=rng.choice([10.0, 40.0], rows))
    if design == "twice":
        outcome, taken = replace(outcome, person=taken), taken.repeat(2)
    embedding, risk = latent @ np.linalg.qr(rng.normal(size=(32, 32)))[0], latent[:, 1] + latent[:, 2]
    return audited_of([each.take(taken) for each in columns], embedding[taken], risk[taken], outcome.take(taken))


def answered(audited):
    return probe_columns(audited).tables["probes"].set_index("column")


def shuffled_slides(seeds):
    """The kidney's slides and outcomes, with all its columns shuffled together and 200 random levels."""
    table = pd.read_csv(DATA / "tcga/patients.csv")
    slides, table = np.load(DATA / "tcga/slides.npy")[table["cancer"] == "KIRC"], table.query("cancer == 'KIRC'")
    outcome = Outcome.of(table["time"].to_numpy(float), table["event"].to_numpy(bool))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        own = table[["age", "year", "sex", "race", "stage", "grade", "site"]].iloc[rng.permutation(len(table))]
        own = own.assign(many=rng.integers(200, size=len(own)).astype(str))
        read = from_frame(own, "The kidney's table")
        yield audited_of(
            [typed_column(read, name) for name in own.columns[:2]]
            + [category_column(read, name) for name in own.columns[2:]],
            slides,
            slides @ rng.normal(size=192),
            outcome,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    seeds, truth = range(given.first, given.first + (2 if given.small else given.runs)), TRUTH.to_numpy()
    for design in DESIGNS:
        said = np.array([answered(planted(seed, given.rows, design))[list(QUESTIONS)] for seed in seeds])
        false_yes, false_no = ((said == word) & (truth != word) for word in ("yes", "no"))
        print(
            f"\n{design}: of {len(said)} runs, {false_yes.any(axis=(1, 2)).sum()} have a false yes "
            f"({false_yes[:, -1].any(axis=1).sum()} for 200 levels) and {false_no.any(axis=(1, 2)).sum()} a false no"
        )
        print(pd.DataFrame((said == truth).mean(axis=0), TRUTH.index, QUESTIONS).to_string(float_format="%.3f"))
    if (DATA / "tcga").exists():
        found = [(answered(each)[list(QUESTIONS)] == "yes").any(axis=None) for each in shuffled_slides(seeds)]
        print(f"\nReal slides, shuffled columns: of {len(found)} runs, {sum(found)} have a yes")


if __name__ == "__main__":
    main()
