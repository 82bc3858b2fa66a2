"""Whether shuffled reports give phrases, whether a planted one is found, and how long 50,000 notes take.

The peer is the usual script: scikit-learn's F test of each phrase against the projection, with Benjamini-Hochberg.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import f_regression

import anchormap as am
from anchormap.explaining.anchors.phrases import phrase_table
from benchmarks.shared import DATA, line, view_projections

PLANTED = "no rhabdoid change"
OPTIONS = {"id": "id", "time": "time", "event": "event", "text": "text", "effort": "quick", "quiet": True}


def peer(texts, projections):
    vectoriser = CountVectorizer(ngram_range=(1, 3), binary=True, min_df=10)
    has = vectoriser.fit_transform(texts)
    q_values = false_discovery_control([f_regression(has, each)[1] for each in projections.T], axis=None)
    return set(vectoriser.get_feature_names_out()[(q_values.reshape(-1, has.shape[1]) <= 0.05).any(axis=0)])


def trials(texts, site, projections, rng):
    """Each trial's texts, and the nuisance that it is given."""
    rows, one = pd.Series(np.arange(len(texts))), np.zeros(len(texts), int)
    shuffled, within = texts[rng.permutation(rows)], texts[rows.groupby(site).transform(rng.permutation)]
    yield "Shuffled", shuffled, one
    yield "Shuffled within sites", within, site
    rank = pd.Series(projections[:, 0]).rank(pct=True).to_numpy()
    cut = [" ".join(each.split()[: int(20 + 300 * at)]) for each, at in zip(shuffled, rank, strict=True)]
    yield "Shuffled, and cut shorter toward one end", np.array(cut, object), site
    rank_in_site = pd.Series(rank).groupby(site).rank(pct=True).to_numpy()
    for trial, own, level, at in (
        ("Planted", shuffled, one, rank),
        ("Planted at the end, which is mostly one site", within, site, rank),
        ("Planted at each site's own end", within, site, rank_in_site),
    ):
        is_planted = rng.random(len(texts)) < np.where(at > 0.75, 0.5, 0.02)
        yield trial, own + np.where(is_planted, f". {PLANTED}.", ""), level


def accuracy(table, embedding, runs):
    result = am.explain(table, model=am.from_arrays(embedding), features="age", concept="I: stage == I", **OPTIONS)
    viewed = table.set_index("id").loc[result.rows.query("split == 'view'")["id"]]
    projections, names, lines = view_projections(result), list(result.anchors["anchor"]), []
    texts, site = viewed["text"].to_numpy(), pd.factorize(viewed["site"])[0]
    for seed in range(runs):
        for trial, own, level in trials(texts, site, projections, np.random.default_rng(seed)):
            both = set(phrase_table(own, level, names, projections, 0.1)["phrase"]), peer(own, projections)
            hits = [PLANTED in each if "Planted" in trial else bool(each) for each in both]
            lines.append((trial, *hits, *map(len, both)))
    line(f"{len(texts)} reports, {len(names)} anchors, {runs} runs", "Runs", "The peer's", "Most phrases", "The peer's")
    for trial, own in pd.DataFrame(lines).groupby(0, sort=False):
        line(trial, own[1].sum(), own[2].sum(), own[3].max(), own[4].max())


def speed(reports, size):
    """Notes of a real report's length, each of sentences drawn from all the reports."""
    rng, sentences = np.random.default_rng(0), np.array(". ".join(reports).split(". "), object)
    embedding = rng.normal(size=(size, 8))
    notes = [". ".join(each) for each in rng.choice(sentences, (size, len(sentences) // len(reports)))]
    table = pd.DataFrame({"id": range(size), "time": rng.exponential(size=size), "event": 1, "text": notes})
    result = am.explain(table.assign(risk=embedding[:, 0]), model=am.from_arrays(embedding, log_risk="risk"), **OPTIONS)
    start = time.perf_counter()
    peer(notes[: result.summary["texts"]], embedding[: result.summary["texts"], :2])
    seconds = result.summary["seconds"]["phrases"], time.perf_counter() - start
    line(f"{size:,} notes: texts read, our seconds, the peer's on as many", result.summary["texts"], *seconds)


if __name__ == "__main__":
    is_small = "--small" in sys.argv
    kidneys = pd.read_parquet(DATA / "tcga/kidney-reports.parquet").merge(pd.read_csv(DATA / "tcga/patients.csv"))
    vectors = np.stack(kidneys.pop("embedding"))
    accuracy(kidneys, vectors, 1 if is_small else 20)
    speed(kidneys["text"], 500 if is_small else 50_000)
