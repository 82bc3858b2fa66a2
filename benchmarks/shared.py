"""What the benchmarks share: the data, a simulated rater, and a way to print results."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import anchormap as am
from anchormap.arrays import correlations
from anchormap.organizing.scoring.field import inner_bounds, ranks_against
from anchormap.organizing.scoring.scorer import score_draws

DATA = Path(__file__).parents[2] / "shared" / "data"
COLUMNS = {"id": "id", "time": "time", "event": "event", "split": "split", "quiet": True}


def line(*cells):
    """A line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def view_projections(result):
    return result.rows.loc[result.rows["split"] == "view", result.anchors["anchor"]].to_numpy()


def matched_correlation(first, second):
    """The mean correlation of two runs' view-row projections, with anchors matched one to one."""
    table = correlations(view_projections(first), view_projections(second))
    return float(np.mean(table[linear_sum_assignment(table, maximize=True)]))


def hospitals(**options):
    """The deck of the 2016-10 hospitals, and their official stars by id."""
    folder = DATA / "hospitals" / "2016-10"
    deck = am.make_cards(
        folder / "hospitals.csv", id="provider_id", dictionary=folder / "dictionary.csv", quiet=True, **options
    )
    return deck, pd.read_csv(folder / "stars.csv", dtype={"provider_id": str}, index_col="provider_id")["stars"]


def colleges():
    """A deck of the colleges, with model-labelled groups and directions."""
    groups = {
        "selectivity": {"satvrmid": 1, "satmtmid": 1},
        "access": {"pctpell": 1, "ug25abv": 1, "pptug_ef": 1},
        "debt": {"pctfloan": 0, "grad_debt_mdn_supp": 0},
        "earnings": {"md_earn_wne_p10": 1},
        "diversity": {"ugds_black": 1, "ugds_hisp": 1, "ugds_asian": 1},
    }
    lines = [(column, group, better) for group, own in groups.items() for column, better in own.items()]
    dictionary = pd.DataFrame(lines, columns=["column", "group", "higher_is_better"])
    table = pd.read_csv(DATA / "tables/college_scorecard.csv", na_values="PrivacySuppressed")
    return am.make_cards(table[["instnm", *dictionary["column"]]], id="instnm", dictionary=dictionary, quiet=True)


def spearman(scores, truth):
    """Between two series by id, over the ids that both have a value for."""
    return float(scores.corr(truth, method="spearman"))


def rank_intervals(scorer, z, noise=None):
    """The low and the high ends, for rows with these reported z-scores."""
    rows = scorer.assess(z, noise)
    bounds = inner_bounds(score_draws(rows.score, rows, scorer.judgement))
    return ranks_against(np.sort(rows.score.round(9)), rows.score, bounds, is_among=True)[1:]
