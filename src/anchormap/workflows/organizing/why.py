"""The appeal sheet: why a row has its score, and what would change its band."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Array, Matrix, Vector
from anchormap.catalogue.codes import WITHHOLDS
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.ratings.appeals import improvements, measure_contributions, peer_values
from anchormap.ratings.field import Field
from anchormap.ratings.flags import row_flags
from anchormap.ratings.later import score_later, score_notes
from anchormap.ratings.method import Method, Scored
from anchormap.ratings.preparation import Measure, own_units
from anchormap.ratings.sampling_error import read_noise
from anchormap.ratings.table import PreparedTable, Rows, measure_columns
from anchormap.ratings.weights import group_weights
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.changes import as_used, changed_table
from anchormap.tables.encoding import Coding
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.reading import Later, read_later
from anchormap.workflows.organizing.settings import AppealSettings
from anchormap.workflows.organizing.wording.appeal import appeal_findings, unlike_notices
from anchormap.workflows.result import Result, beside, run_summary
from anchormap.workflows.sheets import BASE, FieldSummary, Sheets, SheetSummary, by_column, chosen_rows

GAPS = "(gaps)"


def _lines(field: Field, rows: Rows, scored: Scored, notes: Array) -> pd.DataFrame:
    """What `apply` gives, but for the map, and so without its flag for rows unlike the core."""
    columns: dict[str, object] = {"score": np.where(scored.is_scored, scored.score, np.nan)}
    columns["observed"] = (~np.isnan(rows.values)).sum(axis=1)
    columns["flag"] = row_flags(field.table, rows.values, field.method.linear.counts, scored.is_withheld)
    if field.table.layout.peers is not None:
        fitted, own = field.peers(rows)
        rivals = np.where(own[:, None] == fitted, field.scores.round(9), np.nan)
        columns["peer_rank"] = 1 + (rivals > scored.score.round(9)[:, None]).sum(axis=1)
        columns["peer_rows"] = (~np.isnan(rivals)).sum(axis=1)
    columns |= field.columns(rows, scored, field.standing(rows.values, scored))
    return beside({"id": rows.ids}, rows.describing, columns | {"notes": notes})


def _attributions(method: Method, row: Rows) -> pd.DataFrame:
    (base, parts, gaps), id = measure_contributions(method, row), row.ids[0]
    lines = [
        (id, measure.name, None if np.isnan(value) else f"{value:.12g}", part)
        for measure, value, part in zip(method.linear.measures, row.values[0], parts, strict=True)
    ]
    lines.sort(key=lambda line: -abs(line[3]))
    rest = [(id, GAPS, None, gaps)] if abs(gaps) > 1e-12 else []
    return pd.DataFrame([(id, BASE, None, base), *lines, *rest], columns=Tables.ATTRIBUTIONS.columns)


def _peer_table(field: Field, row: Rows, peers: Sequence[Vector]) -> pd.DataFrame:
    measures, everyone = field.table.layout.measures, field.table.rows.values
    z = field.method.linear.reported(row)
    fills = own_units(field.method.fills(z, field.method.linear.assess(z, row.noise))[0], measures)
    fills = np.where(np.isnan(z), fills.clip(np.nanmin(everyone, axis=0), np.nanmax(everyone, axis=0)), np.nan)
    lines = [
        (row.ids[0], m.name, m.group, m.unit, m.direction, value, fill, len(own), *np.quantile(own, [0.25, 0.5, 0.75]))
        for m, value, fill, own in zip(measures, row.values[0], fills[0], peers, strict=True)
    ]
    return pd.DataFrame(lines, columns=Tables.PEER_VALUES.columns)


def _noise(rows: Rows, fresh: Matrix | None, measures: Sequence[Measure], changes: Mapping[str, str]) -> Matrix | None:
    """A changed value keeps its cases unless they are set too, and one that fills a gap is of typical precision."""
    if rows.noise is None or fresh is None:
        return None
    named = set(map(name_key, changes))
    is_set = np.array([m.precision is not None and name_key(m.precision.column) in named for m in measures])
    return np.where(is_set | np.isnan(fresh) | np.isnan(rows.noise), fresh, rows.noise)


def _settable(measures: Sequence[Measure]) -> list[Coding]:
    """The measures, each in the unit that the sheet prints, and then the columns of their precision."""
    own = [replace(m.coding, unit=m.coding.unit or m.form[2].strip()) for m in measures]
    precisions = ((m.coding, m.precision) for m in measures if m.precision)
    return own + [replace(c, name=p.column, missing=p.missing, extent=(), unit="") for c, p in precisions]


def _changed(prepared: PreparedTable, rows: Rows, changes: Mapping[str, str]) -> tuple[Rows, list[Notice]]:
    measures, everyone = prepared.layout.measures, prepared.rows.values
    cells = {m.name: pa.array(own, from_pandas=True) for m, own in zip(measures, rows.values.T, strict=True)}
    table = changed_table(Table("--set", cells), changes, _settable(measures))
    values = np.column_stack([table.columns[m.name].to_numpy(zero_copy_only=False) for m in measures])
    columns = measure_columns(replace(rows, values=values), measures)
    noise = _noise(rows, read_noise(table, columns, measures, rows.ids), measures, changes)
    is_odd = (values != rows.values) & ((values < np.nanmin(everyone, axis=0)) | (values > np.nanmax(everyone, axis=0)))
    odd = [m.name for m, own in zip(measures, is_odd.T, strict=True) if own.any()]
    return replace(rows, values=values, noise=noise), unlike_notices(odd)


def _field_summary(field: Field, table: str, rows: Rows) -> FieldSummary:
    layout = field.table.layout
    weights = group_weights(field.method.linear.judgement, layout.measures, field.table.filled(field.table.core))
    return {
        "table": table,
        "rows": len(field.ordered),
        "cuts": field.cuts.tolist(),
        "min_groups": field.rules.min_groups,
        "required": [",".join(names) for names in field.rules.any_of],
        "needs": field.rules.needs,
        "is_shrunk": rows.noise is not None,
        "peers": layout.peers,
        "title": layout.title or "id",
        "noun": layout.noun,
        "gaps": field.method.linear.gaps.name,
        "weights": dict(zip(weights["group"], weights["weight"], strict=True)),
        "forms": {measure.name: list(measure.form) for measure in layout.measures},
    }


def explain_scores(saved: Result, deck: Deck, field: Field, source: Source, settings: AppealSettings) -> Sheets:
    runtime, prepared, method, measures = Runtime(), field.table, field.method, field.table.layout.measures
    later = (
        Later(deck.summary["table"], prepared.rows, measure_columns(prepared.rows, measures), prepared.rows, [])
        if source is None
        else read_later(prepared, source, settings)
    )
    chosen = chosen_rows(settings.ids, later.rows.ids, later.name, may_take_all=source is not None)
    notices = later.notices
    reported, earlier = later.rows.take(chosen), later.earlier.take(chosen)
    rows, scored = score_later(method, reported, earlier, runtime)
    if len(empty := rows.ids[~scored.is_scored]):
        raise InputError(
            f"There is no score to explain for {listing(empty)}: no measure that counts is reported. Choose "
            "another --row."
        )
    notes = score_notes(field, [column.take(chosen) for column in later.columns], rows)
    tables = {Tables.SCORES.value: _lines(field, reported, scored, notes)}
    if source is None:
        tables[Tables.SCORES]["flag"] = saved.tables[Tables.SCORES]["flag"].to_numpy()[chosen]
    names = {measure.name: measure.label for measure in measures}
    if changes := by_column(settings.changes, names):
        changed, unlike = _changed(prepared, reported, changes)
        counted, then = score_later(method, changed, earlier, runtime)
        notes = score_notes(field, measure_columns(changed, measures), counted)
        tables[Tables.WHAT_IF] = _lines(field, changed, then, notes)
        notices += unlike
    attributions, against_peers, steps = [], [], []
    with runtime.stage("contributions"):
        for at, band in enumerate(tables[Tables.SCORES]["band"]):
            peers = peer_values(field, row := rows.take([at]))
            attributions.append(_attributions(field.method, row))
            against_peers.append(_peer_table(field, row, peers))
            steps += [(row.ids[0], *step) for step in improvements(field, row, peers, band)]
    tables = {Tables.ATTRIBUTIONS: pd.concat(attributions, ignore_index=True)} | tables
    tables[Tables.PEER_VALUES] = pd.concat(against_peers, ignore_index=True)
    tables[Tables.IMPROVEMENTS] = pd.DataFrame(steps, columns=Tables.IMPROVEMENTS.columns)
    summary: SheetSummary = {
        **run_summary("why", settings.summary(), runtime),
        "of": "organize",
        "table": later.name,
        "changes": as_used(changes, _settable(measures)),
        "time_unit": "",
        "horizons": [],
        "names": names,
        "field": _field_summary(field, deck.summary["table"], rows),
    }
    notices += [notice for notice in saved.warnings if notice.urgency == WITHHOLDS]
    return Sheets(appeal_findings(summary, tables), tuple(notices), summary, tables)
