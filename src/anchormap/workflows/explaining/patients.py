"""The rows that `why` is asked about, and those that they are set against."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from anchormap.arrays import Array
from anchormap.files.images import read_images
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.brought import Brought
from anchormap.models.inputs import model_frame
from anchormap.models.ready import read_curves, read_values
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.feature_rows import as_frame
from anchormap.workflows.explaining.settings import WhySettings
from anchormap.workflows.sheets import chosen_rows, sheet_ids

if TYPE_CHECKING:
    from anchormap.workflows.explaining.explanation import Explanation


@dataclass(frozen=True)
class Patients:
    """The chosen rows. `frame` has them as a predictor takes them, and `given` their images or predictions."""

    ids: Array
    table: Table
    frame: pd.DataFrame | None
    given: WhySettings


def require_askable(result: "Explanation", settings: WhySettings) -> None:
    fitted = result.fitted
    if "time_label" not in result.summary:
        raise InputError("`why` explains a risk, and this result predicts classes.")
    if settings.formula:
        fitted.require_formula()
    elif fitted.models[0].ensemble is None:
        raise InputError(
            "`why` must ask the model about altered rows, and this result has only its answers. Give --formula, or "
            "run `explain` with "
            "--log-risk or --curves and no --embedding or, in Python, with `from_predictor`."
        )
    elif fitted.brought is not None and fitted.brought.inputs is not None and not fitted.predictor(settings):
        raise InputError(f"`why` needs the model. {fitted.what_it_needs}")


def read_patients(result: "Explanation", source: Source, settings: WhySettings) -> Patients:
    fitted, brought = result.fitted, result.fitted.brought or Brought()
    if source is not None:
        table = read_table(source, settings)
        ids, where = fitted.ids(table), table.name
    elif fitted.features is None or fitted.image_column:
        raise InputError("This result doesn't hold its rows' inputs. Give the table that has the row.")
    else:
        ids, where = result.rows["id"].to_numpy(object), "The fitted table"
    rows = chosen_rows(settings.ids, ids, where, may_take_all=source is not None)
    if source is None and fitted.features is not None:
        table = read_table(fitted.features.frame(rows).assign(**{fitted.id_column or "(row)": ids[rows]}))
        whole, frame = read_table({"id": ids}, name=where), None if brought.rows is None else brought.rows.iloc[rows]
    else:
        like = brought.inputs
        frame = None if like is None else model_frame(source, table, list(like.columns), like).iloc[rows]
        whole, table = table, table.take(rows)
    given = settings
    if fitted.image_shape:
        if settings.images is None and fitted.image_column is None:
            raise InputError("These nets learned from images, so give those of the table's rows with --images.")
        images = read_images(whole, settings.images, fitted.image_column, shape=fitted.image_shape, runtime=Runtime())
        given = replace(given, images=images[rows])
    if settings.log_risk is not None:
        given = replace(given, log_risk=read_values(settings.log_risk, whole, "--log-risk")[rows])
    if settings.curves is not None:
        curves = read_curves(settings.curves, None, whole)
        given = replace(given, curves=pd.DataFrame(curves.values[rows], columns=curves.times))
    return Patients(sheet_ids(ids[rows]), replace(table, index=None), frame, given)


def background_table(result: "Explanation") -> Table:
    """The made-up rows that a patient is set against, which are the same wherever the model is opened."""
    assert result.fitted.reference is not None
    return read_table(as_frame(result.fitted.reference.stand_ins.columns()))
