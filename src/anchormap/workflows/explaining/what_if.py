"""A patient with some values changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from anchormap.attribution.unlike import unlike_any
from anchormap.files.reader import read_table
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice
from anchormap.models.brought import Brought
from anchormap.models.inputs import conformed
from anchormap.models.model import Outputs
from anchormap.models.predictions import log_risk_of
from anchormap.nets.embed import log_risks
from anchormap.tables.columns import typed_column
from anchormap.tables.encoding import Coding, learn_coding
from anchormap.tables.rereading import reread_column
from anchormap.workflows.explaining.contributions import MOST_PLAYERS, inputs_of
from anchormap.workflows.explaining.patients import Patients, background_table
from anchormap.workflows.explaining.wording.cautions import LEAST_FIDELITY
from anchormap.workflows.explaining.wording.patient import unlike_notice
from anchormap.workflows.sheets import changed_table

if TYPE_CHECKING:
    from anchormap.workflows.explaining.explanation import Explanation


def what_if(
    result: "Explanation", patients: Patients, outputs: Sequence[Outputs]
) -> tuple[list[Outputs], list[Notice]]:
    """Where nets only imitate the model, their change is added to its own log risk."""
    fitted, given, frame = result.fitted, patients.given, patients.frame
    if fitted.image_shape:
        raise InputError("--set changes a column, and these nets learned from images alone.")
    model, inputs = fitted.models[0], (fitted.brought or Brought()).inputs
    codings = [*model.codings, *filter(None, [fitted.strata])]
    if given.formula:
        codings, inputs = [*fitted.require_formula().codings, *filter(None, [fitted.strata])], None
    if inputs is not None:
        own = read_table(inputs)
        codings = [learn_coding(typed_column(own, name), np.arange(len(own))) for name in own.columns]
    table = changed_table(patients.table, given.changes, codings)
    touched = [coding for coding in codings if name_key(coding.name) in map(name_key, given.changes)]
    if frame is not None and inputs is not None:
        frame = frame.assign(**{each.name: conformed(table, inputs[each.name]).array for each in touched})
    elif not given.formula and fitted.brought is not None and model.ensemble is not None:
        if (fitted.brought.fidelity or 0) < LEAST_FIDELITY:
            raise InputError(
                "--set would rest on nets that don't follow your model closely. Put the changed row, with your "
                "model's answer for it, in a table of its own."
            )
        rows, tables = np.arange(len(table)), (patients.table, table)
        before, after = (log_risks(model.ensemble, inputs_of(each, model.codings), "cpu", rows) for each in tables)
        given = replace(given, log_risk=np.asarray(log_risk_of(outputs[0], rows)) + after - before, curves=None)
    return fitted.outputs(table, given, source=frame), _unlike(
        patients, table, background_table(result), codings, touched
    )


def _unlike(
    patients: Patients, table: Table, cohort: Table, codings: Sequence[Coding], touched: Sequence[Coding]
) -> list[Notice]:
    codings = list(dict.fromkeys([*touched, *codings]))[:MOST_PLAYERS]
    changed = np.repeat([coding in touched for coding in codings], [coding.width for coding in codings])
    is_odd = unlike_any(inputs_of(table, codings), inputs_of(cohort, codings), changed)
    for coding in touched:
        if coding.levels is None and coding.extent:
            values = reread_column(table, coding).values
            is_odd |= (values < coding.extent[0]) | (values > coding.extent[1])
    return [unlike_notice(patients.ids[is_odd])] if is_odd.any() else []
