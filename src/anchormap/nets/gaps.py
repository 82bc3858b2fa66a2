"""A net's inputs: numbers held at their bounds, and each gap then filled from the row's other values. The inputs that
mark gaps stay."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from anchormap.arrays import Indices, Matrix, chunks, thinned
from anchormap.models.patients import Coder, Patients
from anchormap.nets.bounds import Bounds
from anchormap.tables.columns import Column
from anchormap.tables.encoding import CLIP, Coding, encode, input_slices
from anchormap.tables.filler import Filler, column_starts, learn_filler

# A row costs the cube of its gaps, and every fold has a filler of its own. More rows would hardly move a fill.
MOST_INPUTS, MOST_ROWS = 200, 3_000


def _with_gaps(codings: Sequence[Coding], columns: Sequence[Column]) -> Matrix:
    """A missing number is NaN. A missing category already shows, as no level."""
    inputs = encode(codings, columns)
    for coding, column, own in zip(codings, columns, input_slices(codings).values(), strict=True):
        if coding.levels is None:
            inputs[~column.known, own.start] = np.nan
    return inputs


def _values(codings: Sequence[Coding], inputs: Matrix) -> Matrix:
    """Those inputs as a filler takes them."""
    values = np.empty((len(inputs), len(codings)))
    for at, (coding, own) in enumerate(zip(codings, input_slices(codings).values(), strict=True)):
        if coding.levels is None:
            values[:, at] = coding.mean + inputs[:, own.start].astype(float) * np.nan_to_num(coding.scale, posinf=0)
        else:
            levels = inputs[:, own][:, : len(coding.levels)]
            values[:, at] = np.where(levels.any(axis=1), levels @ np.arange(len(coding.levels)), np.nan)
    return values


def net_filler(patients: Patients, codings: tuple[Coding, ...], rows: Indices) -> Filler | None:
    if sum(coding.width for coding in codings) > MOST_INPUTS or not column_starts(codings)[-1]:
        return None
    columns = [patients.columns[coding.name].take(thinned(rows, MOST_ROWS)) for coding in codings]
    return learn_filler(codings, _values(codings, _with_gaps(codings, columns)))


def _held(code: Coder, bounds: Bounds, codings: Sequence[Coding], columns: Sequence[Column]) -> Matrix:
    pairs = zip(columns, (bounds.get(coding.name) for coding in codings), strict=True)
    return code(codings, [replace(own, values=own.values.clip(*ends)) if ends else own for own, ends in pairs])


def filled_inputs(patients: Patients, codings: Sequence[Coding], filler: Filler | None, bounds: Bounds) -> Matrix:
    """Gaps are filled after the rows are fetched, so that a hybrid of two rows is filled from its own values."""
    inputs = patients.matrix(codings, partial(_held, encode if filler is None else _with_gaps, bounds))
    if filler is None:
        return inputs
    places = list(zip(codings, input_slices(codings).values(), pairwise(column_starts(codings)), strict=True))
    for part in chunks(len(inputs), width=4 * inputs.shape[1]):
        values = _values(codings, inputs[part])
        expected = filler.expected(values)
        for gaps, (coding, own, (start, stop)) in zip(np.isnan(values).T, places, strict=True):
            fills = expected[gaps, start:stop]
            if coding.levels is None:
                fills = fills.clip(*bounds.get(coding.name, (-np.inf, np.inf)))
                fills = np.clip((fills - coding.mean) / coding.scale, -CLIP, CLIP)
            inputs[part][gaps, own.start : own.start + stop - start] = fills
    return inputs
