"""What sets each region of a map apart, by what its rows report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.messages import shorten
from anchormap.ratings.lanes import Aspect, aspect_means, fit_profiler

LEAST_REPORTING = 0.5
"""A region is named only for what this share of its rows report."""
LEAST_DEPARTURE, NAMED = 0.3, 2
"""A name has so many aspects, where they lie this many standard deviations from what is usual at the same score."""


def region_profiles(
    z: Matrix, score: Vector, region: Array, names: Sequence[str], ways: Sequence[Aspect]
) -> pd.DataFrame:
    profiler, lines = fit_profiler(z, score, ways), []
    means, departures = aspect_means(z, profiler.members), profiler.of(z, score)
    for name in names:
        if (own := region == name).any():
            figures = (~np.isnan(means[own])).mean(axis=0), known_mean(means[own]), known_mean(departures[own])
            lines += [(name, each.name, each.is_directed, *rest) for each, *rest in zip(ways, *figures, strict=True)]
    return pd.DataFrame(lines, columns=Tables.REGION_PROFILES.columns)


def _phrases(profile: pd.DataFrame) -> list[str]:
    """The largest departure each way comes first, since a strength at the same score implies a weakness."""
    clear = profile[(profile["reporting"] >= LEAST_REPORTING) & (profile["departure"].abs() >= LEAST_DEPARTURE)]
    clear = clear.sort_values("departure", key=abs, ascending=False, kind="stable")
    turn = clear.groupby(clear["departure"] > 0).cumcount().to_numpy()
    words = ("low", "high"), ("weak in", "strong in")
    return [
        f"{words[line.has_direction][line.departure > 0]} {shorten(line.aspect, 40)}"
        for line in clear.iloc[np.argsort(turn, kind="stable")].itertuples()
    ]


def describe_regions(profiles: pd.DataFrame) -> dict[str, str]:
    """Regions that would share a name get longer ones."""
    phrases = {str(name): _phrases(own) for name, own in profiles.groupby("region", sort=False)}
    described = {}
    for name, own in phrases.items():
        others = [each for other, each in phrases.items() if other != name]
        lengths = (n for n in range(NAMED, len(own) + 1) if all(set(own[:n]) != set(each[:n]) for each in others))
        text = ", ".join(own[: next(lengths, len(own))]) or "even in all that it reports"
        described[name] = text[0].upper() + text[1:]
    texts = list(described.values())
    return {name: f"{text} ({name})" if texts.count(text) > 1 else text for name, text in described.items()}
