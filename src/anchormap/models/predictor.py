"""Any model that predicts from a frame, and the checks that what we take from it is its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, name_rows, thinned
from anchormap.files.table import Table
from anchormap.messages import InputError, listing, shorten
from anchormap.models.answers import as_numbers
from anchormap.models.inputs import first_frame
from anchormap.models.outputs import Answer, Score
from anchormap.models.predictions import CoxCurves, Curves, GridCurves, Predictions, SmoothCurves
from anchormap.models.ready import checked_curves
from anchormap.settings import Source
from anchormap.survival.curves import Steps

TRIED_ROWS, CHECKED_ROWS, CURVE_CELLS = 200, 20, 50_000_000
# Single precision gives a row slightly other answers in a batch of another size.
SAME = 1e-3
Ask = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, repr=False)
class Predictor:
    """A model that can be asked about any rows.

    Attributes:
        risk: Gives a frame's scores, higher for shorter survival.
        survival: Gives its curves, as times and (rows, times).
        names: The frame's columns. Without them it has every feature.
        score: What kind of number `risk` gives.
        levels: For columns whose levels the model knows: a series in their type and spellings.
        fitted_times: The follow-up times that it was fitted on, if it keeps them.
        distribution: Gives the curves that follow from the scores, in place of `survival`.
        middle: For curves that are smooth between their times: the time at which their risk orders the rows.
    """

    risk: Ask | None
    survival: Ask | None = None
    names: tuple[str, ...] | None = None
    score: Score = Score.CLAIMED
    levels: Mapping[str, pd.Series] = field(default_factory=dict)
    fitted_times: Vector | None = None
    distribution: Callable[[Vector], Curves] | None = None
    middle: float | None = None

    def columns(self, table: Table) -> dict[str, Answer]:
        return {}

    def _log_risk(self, frame: pd.DataFrame) -> Vector | None:
        if self.risk is None:
            return None
        values = as_numbers(_asked(self.risk, frame), "The model's answer").astype(float)
        if values.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(
                f"For {len(frame):,} rows the model gave shape {values.shape}. It must give a log risk for each or, "
                "with `times`, a survival curve."
            )
        if (broken := ~np.isfinite(values.ravel())).any():
            raise InputError(f"The model's log risk is missing or infinite in {name_rows(broken)}.")
        return values.ravel()

    def _grid(self, frame: pd.DataFrame, rows: int) -> GridCurves:
        """So many `rows` that their curves would fill the memory get fewer times."""
        assert self.survival is not None
        parts = []
        for part in (slice(start, start + 2_000) for start in range(0, len(frame), 2_000)):
            times, values = (as_numbers(each, "The model's curves") for each in _asked(self.survival, frame.iloc[part]))
            if values.shape != (len(frame.iloc[part]), len(times)) or not np.isfinite(values).all():
                raise InputError(f"The model's curves have gaps, or shape {values.shape} for {len(times):,} times.")
            kept = thinned(np.arange(len(times)), max(100, CURVE_CELLS // rows))
            parts.append(values[:, kept])
        values, times = np.concatenate(parts), times[kept].astype(float)
        if self.middle is not None:
            return SmoothCurves(times, values, True, self.middle)
        is_claimed = self.score is Score.CLAIMED
        return checked_curves(values, times) if is_claimed else GridCurves(times, values, are_whole=True)

    def _as_cox(self, frame: pd.DataFrame, log_risk: Vector) -> CoxCurves | None:
        """If a spread of rows shares one baseline, all do, and no other curve need be asked for."""
        rows = thinned(np.argsort(log_risk), TRIED_ROWS)
        grid = self._grid(frame.iloc[rows], 1)
        hazard = -np.log(np.maximum(grid.values[0], 1e-300)) / np.exp(np.clip(log_risk[rows[0]], -500, 500))
        curves = CoxCurves(log_risk, Steps(grid.times, hazard, 0.0), grid.times[-1], self.middle is not None)
        return curves if np.allclose(curves.survival(rows, grid.times), grid.values, atol=1e-6) else None

    def predict(self, frame: pd.DataFrame) -> Predictions:
        log_risk = self._log_risk(frame)
        curves: Curves | None = None
        if log_risk is not None and self.distribution is not None:
            curves = self.distribution(log_risk)
        elif self.survival is not None:
            is_cox = log_risk is not None and self.score is Score.LOG_HAZARD
            curves = (self._as_cox(frame, np.asarray(log_risk)) if is_cox else None) or self._grid(frame, len(frame))
        return Predictions(log_risk=log_risk, curves=curves)

    def _own(self, frame: pd.DataFrame) -> Predictions:
        """Just what the model says, with nothing derived."""
        return Predictions(log_risk=self._log_risk(frame), curves=self._grid(frame, 1) if self.survival else None)

    def checked_predictions(self, frame: pd.DataFrame) -> Predictions:
        """`predict`, refused unless a few rows get the same from the model itself, asked alone and in another order."""
        found, rows = self.predict(frame), thinned(np.arange(len(frame)), CHECKED_ROWS)[::-1]
        if not _agree(found, rows, self._own(frame.iloc[rows])):
            raise InputError(
                "The model gives the same rows other answers when they are asked about alone. It must answer each "
                "row by itself, in the order given: without sorting, scaling or ranking by the other rows, or dropout."
            )
        return found

    def first_frame(self, sources: Sequence[Source], table: Table, names: Sequence[str]) -> pd.DataFrame:
        """Its columns of a table and any test table."""
        return first_frame(sources, table, names, self.levels)

    def uses(self, frame: pd.DataFrame, name: str) -> bool:
        """Whether its answers change when the rows exchange their values of this column."""
        frame, rows = frame.iloc[thinned(np.arange(len(frame)), TRIED_ROWS)], np.arange(min(len(frame), TRIED_ROWS))
        mixed = frame[name].array[np.random.default_rng(0).permutation(rows)]
        return not _agree(self._own(frame), rows, self._own(frame.assign(**{name: mixed})))


def _agree(found: Predictions, rows: Indices, own: Predictions) -> bool:
    """Whether these `rows` have the answers that `own` has for all of its."""
    pairs: list[tuple[Matrix, Matrix]] = []
    if found.log_risk is not None and own.log_risk is not None:
        pairs.append((found.log_risk[rows], own.log_risk))
    if found.curves is not None and own.curves is not None:
        times = found.curves.times
        pairs.append((found.curves.survival(rows, times), own.curves.survival(np.arange(len(rows)), times)))
    return all(np.allclose(ours, theirs, atol=SAME) for ours, theirs in pairs)


def _asked(ask: Ask, frame: pd.DataFrame) -> Any:
    try:
        return ask(frame.reset_index(drop=True))
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"The model could not predict from the columns {listing(frame.columns, most=12)}: "
            f"{shorten(f'{type(error).__name__}: {error}', 300)} "
            "If it needs them encoded or filled, pass a function that does so."
        ) from error
