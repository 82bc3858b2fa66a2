"""A small declared index, with a logarithm, goalposts, ties, gaps and a group at zero."""

import numpy as np
import pandas as pd

import anchormap as am

DICTIONARY = pd.DataFrame(
    [
        ("income", "A/near", 1, 2, "log", 100, 5000),
        ("waiting", "A/near", 0, 1, None, 60, 10),
        ("ports", "A/far", 1, 1, None, None, None),
        ("schools", "B", 1, 1, None, 2, 12),
        ("smoke", "B", 0, 3, None, None, 0),
    ],
    columns=["column", "group", "higher_is_better", "weight", "transform", "worst", "best"],
)


def regions():
    rng = np.random.default_rng(0)
    draws = [rng.lognormal(7, 1.2, 40), rng.uniform(5, 70, 40), rng.poisson(3, 40) * 0.1, *rng.uniform(1, 14, (2, 40))]
    table = pd.DataFrame(dict(zip(DICTIONARY["column"], draws, strict=True)))
    table.loc[0, "ports"] = table.loc[1, ["schools", "smoke"]] = table.loc[2, "income"] = np.nan
    table.loc[3, ["schools", "smoke"]] = 1, 15
    table.loc[20, ["income", "waiting"]] = 900, 55
    return table.assign(id=[f"r{at}" for at in table.index])


def declared(*, is_nested=True, **method):
    dictionary = DICTIONARY if is_nested else DICTIONARY.assign(group=DICTIONARY["group"].str.replace("/", " "))
    return am.organize(regions(), id="id", dictionary=dictionary, map=False, quiet=True, **method)
