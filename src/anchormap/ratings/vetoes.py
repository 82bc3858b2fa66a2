"""Vetoes: a rater who marks a row down, whatever else it does, once one thing is bad enough."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.ratings.cards import LEAST_REPORTING, Card
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.preparation import CARD_ROWS, Measure, group_columns, own_units

# A cap, and a fixed penalty. Even a cap keeps a little of the slope, so that vetoed rows stay in order.
KEEPS = (0.1, 1.0)
MOST_VETOED = 0.3
"""A rule that stops more than this share of the rows is no veto, but a weight."""


@dataclass(frozen=True)
class Veto:
    """It looks at the mean, or else the worst, of the z-scores that a row reports in `columns`.

    The threshold lies anywhere from `low` to `high`. Below it a score is at most `level + keep * score`.
    `share` is that of the raters who hold it.
    """

    group: str
    columns: Indices
    is_mean: bool
    low: float = 0.0
    high: float = 0.0
    level: float = 0.0
    keep: float = 1.0
    share: float = 1.0

    @property
    def price(self) -> float:
        """In log odds. There are many single measures, and so many chances for one to fit by luck."""
        return 3.0 * (len(self.columns) == 1 and not self.is_mean)

    def standing(self, z: Matrix) -> Vector:
        own = z[:, self.columns]
        return np.nan_to_num(known_mean(own, axis=1) if self.is_mean else np.fmin.reduce(own, axis=1), nan=np.inf)

    def of_cards(self, z: Matrix, cards: Sequence[Card]) -> Vector:
        """The standing that each card shows."""
        if self.is_mean:
            shown = [known_mean(known_mean(z[card.members][:, self.columns], axis=1)) for card in cards]
            return np.nan_to_num(shown, nan=np.inf)
        return self.standing(shown_measures(z, cards))

    def chance(self, standing: Vector) -> Vector:
        return self.share * np.clip((self.high - standing) / (self.high - self.low), 0, 1)

    def loss(self, score: Array) -> Array:
        """What a vetoed row loses."""
        return np.maximum((1 - self.keep) * score - self.level, 0)


@dataclass(frozen=True)
class Suspect:
    """A possible veto, the cards that it `stops`, and the log of how much likelier it makes the ratings.

    `drop` is how far those cards fall short on average, as a share of the scale.
    """

    veto: Veto
    stops: Mask
    gain: float
    drop: float


def shown_measures(z: Matrix, cards: Sequence[Card]) -> Matrix:
    own = [z[card.members] for card in cards]
    least = LEAST_REPORTING if min(map(len, own)) >= CARD_ROWS else 1
    return np.array([np.where((~np.isnan(rows)).sum(axis=0) < least, np.nan, known_mean(rows)) for rows in own])


def triggers(measures: Sequence[Measure]) -> Iterator[Veto]:
    """What a veto may look at: a group's mean, its worst measure, or one measure."""
    for group, columns in group_columns(measures).items():
        yield Veto(group, columns, is_mean=True)
        if len(columns) > 1:
            yield Veto(group, columns, is_mean=False)
            yield from (Veto(group, np.array([column]), is_mean=False) for column in columns)


def levelled(veto: Veto, expected: Vector, ratings: Vector, ends: tuple[float, float]) -> tuple[Veto, float]:
    """The cap or penalty that best takes stopped cards from their `expected` ratings to their own, and its squared
    error."""
    span = ends[1] - ends[0]
    fits = []
    for keep in KEEPS:
        levels = np.mean(ratings - keep * expected) + span * np.linspace(-0.3, 0.1, 17)
        fitted = np.clip(np.minimum(expected, levels[:, None] + keep * expected), *ends)
        errors = ((fitted - ratings) ** 2).sum(axis=1)
        # Ratings at the scale's foot fit every level below some point. The mildest is all that they show.
        best = len(errors) - 1 - errors[::-1].argmin()
        fits.append((replace(veto, level=float(levels[best]), keep=keep), float(errors[best])))
    return min(fits, key=lambda fit: fit[1] * (1.3 if fit[0].keep == 1 else 1))


def _without(precision: Matrix, ratings: Vector, stops: Mask) -> Vector:
    """Each rating as a Gaussian process predicts it, without itself and without the stopped cards."""
    through = np.linalg.solve(precision[stops][:, stops], precision[stops])
    pull = precision @ ratings
    residuals = np.empty(len(ratings))
    residuals[stops] = through @ ratings
    diagonal = np.diag(precision) - (precision[stops] * through).sum(axis=0)
    residuals[~stops] = (pull - through.T @ pull[stops])[~stops] / diagonal[~stops]
    return ratings - residuals


def screen(z: Matrix, measures: Sequence[Measure], evidence: Evidence, kernel: Matrix) -> list[Suspect]:
    """Each trigger's best threshold, likeliest first. `kernel` is the ratings' covariance without a veto."""
    cards, ratings, ends = evidence.cards, evidence.values[:, 0], evidence.scale
    precision, shown, suspects = np.linalg.inv(kernel), shown_measures(z, cards), []
    plain = ((np.clip(ratings - precision @ ratings / np.diag(precision), *ends) - ratings) ** 2).sum()
    for veto in triggers(measures):
        standing, own = veto.of_cards(z, cards) if veto.is_mean else veto.standing(shown), []
        rows = veto.standing(z)
        mildest = np.quantile(rows[np.isfinite(rows)], MOST_VETOED)
        steps = np.unique(standing[np.isfinite(standing)])
        for low, high in list(pairwise(steps))[: min(len(cards) // 2, 40)]:
            if low >= mildest:
                break
            stops = standing <= low
            expected = _without(precision, ratings, stops)
            found, error = levelled(replace(veto, low=low, high=high), expected[stops], ratings[stops], ends)
            error += ((np.clip(expected, *ends) - ratings)[~stops] ** 2).sum()
            gain = len(cards) / 2 * np.log((plain + 1e-9) / (error + 1e-9)) - veto.price
            drop = np.mean((np.clip(expected, *ends) - ratings)[stops]) / (ends[1] - ends[0])
            own.append(Suspect(found, stops, gain, drop))
        if own:
            best = max(own, key=lambda each: each.gain)
            near = [each.veto for each in own if each.gain > best.gain - 1.5]
            suspects.append(replace(best, veto=replace(best.veto, low=near[0].low, high=near[-1].high)))
    return sorted(suspects, key=lambda each: -each.gain)


def _described(veto: Veto, measures: Sequence[Measure], z: Matrix) -> str:
    threshold, standing = (veto.low + veto.high) / 2, veto.standing(z)
    if len(veto.columns) == 1:
        measure = measures[veto.columns[0]]
        value = own_units(np.array([threshold]), [measure])[0]
        return f"'{measure.label}' is {'below' if measure.direction > 0 else 'above'} about {value:.4g}"
    if veto.is_mean:
        return (
            f"{veto.group} as a whole is in about the worst {np.mean(standing[np.isfinite(standing)] < threshold):.0%}"
        )
    return f"any measure of {veto.group} is more than about {-threshold:.1f} standard deviations worse than average"


def veto_table(vetoes: Sequence[Veto], measures: Sequence[Measure], z: Matrix, typical: float) -> pd.DataFrame:
    """`typical` is an average row's score before any veto."""
    lines = []
    for veto in vetoes:
        loss, rows = float(veto.loss(np.array(typical))), int((veto.standing(z) < (veto.low + veto.high) / 2).sum())
        lines.append((veto.group, _described(veto, measures, z), veto.low, veto.high, loss, rows, veto.share))
    return pd.DataFrame(lines, columns=Tables.VETOES.columns)
