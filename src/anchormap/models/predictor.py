"""Any model that predicts from a frame, and the checks that what we take from it is its own.

Our own reading merges spellings and sorts levels, which a model that was fitted elsewhere knows nothing of.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Indices, Matrix, Vector, name_rows, thinned
from anchormap.files.arrow_files import FEATHER, PARQUET, parquet_parts
from anchormap.files.numbers import TRUTH, level_key
from anchormap.files.reader import is_path
from anchormap.files.table import Table, column_names, is_date
from anchormap.messages import InputError, listing, shorten
from anchormap.models.answers import as_numbers
from anchormap.models.model import Answer, Outputs, Score
from anchormap.models.predictions import CoxCurves, Curves, GridCurves, Predictions, SmoothCurves
from anchormap.models.ready import checked_curves
from anchormap.settings import Source
from anchormap.survival.curves import Steps
from anchormap.tables.columns import number_column, possible_range, typed_column, without_codes
from anchormap.tables.questions import ask

# With more values than this, cells such as `>15` among numbers are measurements and no model's levels.
MOST_LEVELS = 20
WHY = "the model takes it"


def _typed_file(path: Path) -> pd.DataFrame | None:
    suffix = path.suffix.lower()
    if suffix in PARQUET or path.is_dir():
        return pd.concat([pd.read_parquet(part.path, partitioning=None) for part in parquet_parts(path)])
    read = dict.fromkeys(FEATHER, pd.read_feather) | {".dta": _stata, ".sav": pd.read_spss, ".zsav": pd.read_spss}
    return read[suffix](path) if suffix in read else None


def _stata(path: Path) -> pd.DataFrame | None:
    """pandas refuses labels that repeat, and the cells then serve."""
    with suppress(ValueError):
        return pd.read_stata(path)
    return None


def _typed_frame(source: Source) -> pd.DataFrame | None:
    """A source that states its columns' types, under the table's names for them. Text and workbooks state none."""
    if is_path(source):
        frame = _typed_file(Path(source))
    elif isinstance(source, pd.DataFrame | pd.Series | Mapping | np.ndarray):
        frame = pd.DataFrame(source)
    else:
        frame = pa.table(source).to_pandas() if hasattr(source, "__arrow_c_stream__") else None
    if frame is None:
        return None
    frame = frame.reset_index(drop=all(level is None or level in frame.columns for level in frame.index.names))
    return frame.set_axis(column_names(list(frame.columns)), axis=1)


def _cells(table: Table, name: str) -> pd.Series:
    """As text, where a declared code or a number outside the declared range is a gap."""
    is_gap = without_codes(table, name)[0].is_null().to_numpy(zero_copy_only=False)
    if (
        np.isfinite(possible_range(table.codes(name))).any()
        and (outside := number_column(table, name).impossible) is not None
    ):
        is_gap = is_gap | outside
    return pd.Series(np.where(is_gap, np.nan, table.text(name)), dtype=object)


def _as_pandas_reads(cells: pd.Series, decimal: str | None) -> pd.Series:
    text = io.StringIO(cells.to_csv(index=False, sep=";", na_rep="NA"))
    return pd.read_csv(text, sep=";", decimal=decimal or ".", low_memory=False).iloc[:, 0]


def _untyped(table: Table, name: str) -> pd.Series:
    """A column whose type neither the source nor the model states, as pandas reads it.

    `01` may be a number or a code, `3+` a number or a level, and `None` a gap or a level, so those are asked about.
    """
    if is_date(table.columns[name]):
        return table.columns[name].to_pandas()
    usual = _as_pandas_reads(cells := _cells(table, name), table.decimal)
    doubtful = cells[cells.str.fullmatch(r"0\d+|None" if usual.dtype.kind in "iuf" else "None", na=False)]
    is_measured = usual.dtype.kind == "f"
    if pd.api.types.infer_dtype(usual) == "string" and typed_column(table, name).levels is None:
        is_measured = usual.nunique() > MOST_LEVELS
        doubtful = doubtful if is_measured else usual[pd.to_numeric(usual, errors="coerce").isna()].dropna()
    if len(doubtful):
        raise InputError(
            f"{table.name} doesn't say whether column '{name}' holds text, or numbers and gaps: it has "
            f"{listing(doubtful.unique(), most=3)}. Pass a pandas frame with the types that the model was fitted on "
            "or, if it doesn't take this column, name those that it takes in `columns`."
        )
    return _numbers(table, name, pd.Series(dtype=float)) if is_measured else usual


def _key(level: object, decimal: str | None = ".") -> object:
    """What `01`, `1.0` and `True` share."""
    key = level_key(str(level), decimal)
    with suppress(ValueError):
        return float(TRUTH[key] if key in ("true", "false") else key)
    return key


def _numbers(table: Table, name: str, like: pd.Series) -> pd.Series:
    column = number_column(table, name)
    # Far values are the imitation's to ask about, against its fitted range.
    ask([replace(column, is_real=True)])
    values = pd.Series(column.values)
    with suppress(TypeError, ValueError):
        if like.dtype.kind == "f" or values.astype(like.dtype).astype(float).equals(values):
            return values.astype(like.dtype)
    return values


def _spelled(table: Table, name: str, known: list[object]) -> pd.Series:
    """Each cell as the `known` level that it spells, if there is one."""
    cells = _cells(table, name)
    distinct = cells.dropna().drop_duplicates()
    usual = _as_pandas_reads(distinct, table.decimal) if len(distinct) else distinct
    exact, near = {str(level): level for level in known}, {_key(level): level for level in reversed(known)}
    kind = pd.api.types.infer_dtype(known)
    if kind == "boolean":
        near = {_key(word): bool(truth) for word, truth in TRUTH.items()}
    levels = {
        cell: exact.get(cell, near.get(_key(cell, table.decimal), cell if kind == "string" and pd.notna(own) else own))
        for cell, own in zip(distinct, usual, strict=True)
    }
    return pd.Series([levels.get(cell, np.nan) for cell in cells], dtype=object)


def conformed(table: Table, like: pd.Series) -> pd.Series:
    """A table's column in the type, and the spellings, that a predictor knows. New levels come after its own."""
    name = table.find(str(like.name), WHY)
    if isinstance(like.dtype, pd.CategoricalDtype):
        found, known = _spelled(table, name, like.cat.categories.tolist()), like.cat.categories
        new = found[found.notna() & ~found.isin(known)].unique().tolist()
        return found.astype(pd.CategoricalDtype([*known, *new] if new else known, like.cat.ordered))
    if like.dtype.kind in "iuf":
        return _numbers(table, name, like)
    if like.dtype.kind == "M":
        return pd.to_datetime(_cells(table, name))
    found = _spelled(table, name, like.dropna().unique().tolist())
    if like.dtype.kind == "b" and (found.isna().any() or not found.isin([True, False]).all()):
        return found
    return found.astype(like.dtype)


def _is_like(own: pd.Series, like: pd.Series) -> bool:
    if isinstance(like.dtype, pd.CategoricalDtype):
        known = like.cat.categories
        return own.dtype == "category" and [each for each in own.cat.categories if each in known] == list(known)
    kinds = {pd.api.types.infer_dtype(each) for each in (own, like)}
    return len(kinds) == 1 or kinds == {"integer", "floating"}


def _stated(frame: pd.DataFrame | None, table: Table, names: Sequence[str]) -> dict[str, pd.Series]:
    """The columns whose types the source states."""
    found = {name: table.find(name, WHY) for name in names}
    rows, size = table.source or (slice(None), len(table))
    if frame is None or len(frame) != size:
        return {}
    frame = frame.iloc[rows].reset_index(drop=True)
    columns = {name: frame[own] for name, own in found.items() if own in frame}
    for name in (name for name in columns if table.codes(found[name])):
        if (is_code := _cells(table, found[name]).isna() & columns[name].notna()).any():
            columns[name] = columns[name].mask(is_code)
    return columns


def model_frame(source: Source, table: Table, names: Sequence[str], like: pd.DataFrame) -> pd.DataFrame:
    """The columns that a predictor takes, as pandas reads them. Any whose type is unstated, or is not `like` that
    which it was first given, is made so."""
    kept = {name: own for name, own in _stated(_typed_frame(source), table, names).items() if _is_like(own, like[name])}
    return pd.DataFrame({name: kept[name] if name in kept else conformed(table, like[name]) for name in names})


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
        embed: Gives a frame's embedding, if it has one.
    """

    risk: Ask | None
    survival: Ask | None = None
    names: tuple[str, ...] | None = None
    score: Score = Score.CLAIMED
    levels: Mapping[str, pd.Series] = field(default_factory=dict)
    fitted_times: Vector | None = None
    distribution: Callable[[Vector], Curves] | None = None
    middle: float | None = None
    embed: Ask | None = None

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

    def embedding(self, frame: pd.DataFrame) -> Matrix:
        """It has no width if there is none."""
        if self.embed is None or (found := _asked(self.embed, frame)) is None:
            return np.empty((len(frame), 0))
        if (values := as_numbers(found, "The model's embedding")).ndim != 2 or len(values) != len(frame):
            raise InputError(f"For {len(frame):,} rows `embed` gave shape {values.shape}. It must give (rows, width).")
        if (broken := ~np.isfinite(values).all(axis=1)).any():
            raise InputError(f"The model's embedding is missing or infinite in {name_rows(broken)}.")
        return values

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

    def predict(self, frame: pd.DataFrame) -> Outputs:
        log_risk = self._log_risk(frame)
        curves: Curves | None = None
        if log_risk is not None and self.distribution is not None:
            curves = self.distribution(log_risk)
        elif self.survival is not None:
            is_cox = log_risk is not None and self.score is Score.LOG_HAZARD
            curves = (self._as_cox(frame, np.asarray(log_risk)) if is_cox else None) or self._grid(frame, len(frame))
        return Outputs(self.embedding(frame), log_risk=log_risk, curves=curves)

    def _own(self, frame: pd.DataFrame) -> Predictions:
        """Just what the model says, with nothing derived."""
        return Predictions(log_risk=self._log_risk(frame), curves=self._grid(frame, 1) if self.survival else None)

    def checked_predictions(self, frame: pd.DataFrame) -> Outputs:
        """`predict`, refused unless a few rows get the same from the model itself, asked alone and in another order."""
        found, rows = self.predict(frame), thinned(np.arange(len(frame)), CHECKED_ROWS)[::-1]
        again, slack = self.embedding(frame.iloc[rows]), SAME * np.abs(found.embedding).max(initial=0)
        is_same = again.shape == found.embedding[rows].shape and np.allclose(again, found.embedding[rows], 0, slack)
        if not is_same or not _agree(found, rows, self._own(frame.iloc[rows])):
            raise InputError(
                "The model gives the same rows other answers when they are asked about alone. It must answer each "
                "row by itself, in the order given: without sorting, scaling or ranking by the other rows, or dropout."
            )
        return found

    def first_frame(self, sources: Sequence[Source], table: Table, names: Sequence[str]) -> pd.DataFrame:
        """Its columns of a table and any test table: in the type that the source states, or else by the `levels` that
        it knows, or else as pandas reads them."""
        typed = [frame for frame in map(_typed_frame, sources) if frame is not None]
        stated = _stated(pd.concat(typed, ignore_index=True) if len(typed) == len(sources) else None, table, names)

        def column(name: str) -> pd.Series:
            own = table.find(name, WHY)
            like = typed[0][own].rename(name) if typed and own in typed[0] else self.levels.get(name)
            if like is None:
                return _untyped(table, own)
            return stated[name] if name in stated and _is_like(stated[name], like) else conformed(table, like)

        return pd.DataFrame({name: column(name) for name in names})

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
