"""The appeal sheet: why a row has its score, and what would change its band."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.codes import WITHHOLDS
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.ratings.appeals import improvements, measure_contributions, peer_values
from anchormap.ratings.field import Field
from anchormap.ratings.flags import row_flags
from anchormap.ratings.method import Method, score_rows
from anchormap.ratings.preparation import Measure, has_measures, own_units
from anchormap.ratings.sampling_error import read_noise
from anchormap.ratings.table import PreparedTable, Rows
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.changes import changed_table
from anchormap.tables.rereading import reread_column
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.reading import read_later
from anchormap.workflows.organizing.settings import AppealSettings
from anchormap.workflows.organizing.wording.appeal import appeal_findings, unlike_notices
from anchormap.workflows.result import Result, beside, run_summary
from anchormap.workflows.sheets import BASE, Sheets, SheetSummary, chosen_rows

GAPS = "(gaps)"


def _lines(field: Field, rows: Rows) -> pd.DataFrame:
    """What `apply` gives, but for the map, and so without its flag for rows unlike the core."""
    scored = score_rows(field.method, rows.z(field.table.layout.measures, field.table.gaussian), rows.noise, Runtime())
    columns = {"score": np.where(has_measures(rows.values), scored.score, np.nan)}
    columns |= {"observed": (~np.isnan(rows.values)).sum(axis=1), "flag": row_flags(field.table, rows.values)}
    return beside(
        {"id": rows.ids}, rows.describing, columns | field.standing(rows.values, scored.score, scored.assessment)
    )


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
    z = row.z(measures, field.table.gaussian)
    fills = own_units(field.method.fills(z, field.method.linear.assess(z))[0], measures)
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


def _changed(prepared: PreparedTable, rows: Rows, changes: Mapping[str, str]) -> tuple[Rows, list[Notice]]:
    measures, everyone = prepared.layout.measures, prepared.rows.values
    codings = [measure.coding for measure in measures]
    precisions = [
        replace(m.coding, name=m.precision.column, missing=m.precision.missing) for m in measures if m.precision
    ]
    cells = {coding.name: pa.array(own, from_pandas=True) for coding, own in zip(codings, rows.values.T, strict=True)}
    table = changed_table(Table("--set", cells), changes, [*codings, *precisions])
    columns = [reread_column(table, coding) for coding in codings]
    values = np.column_stack([column.values for column in columns])
    noise = _noise(rows, read_noise(table, columns, measures, rows.ids), measures, changes)
    is_odd = (values != rows.values) & ((values < np.nanmin(everyone, axis=0)) | (values > np.nanmax(everyone, axis=0)))
    odd = [coding.name for coding, own in zip(codings, is_odd.T, strict=True) if own.any()]
    return replace(rows, values=values, noise=noise), unlike_notices(odd)


def explain_scores(saved: Result, deck: Deck, field: Field, source: Source, settings: AppealSettings) -> Sheets:
    runtime, prepared = Runtime(), deck.prepared
    rows, notices = (prepared.rows, []) if source is None else read_later(prepared.layout, source, settings)[1:]
    where = deck.summary["table"] if source is None else "The table"
    rows = rows.take(chosen_rows(settings.ids, rows.ids, where, may_take_all=source is not None))
    if len(empty := rows.ids[~has_measures(rows.values)]):
        raise InputError(
            f"There is no score to explain for {listing(empty)}: no measure is reported. Choose another --row."
        )
    tables = {Tables.SCORES.value: _lines(field, rows)}
    if source is None:
        tables[Tables.SCORES]["flag"] = saved.tables[Tables.SCORES].set_index("id")["flag"][rows.ids].to_numpy()
    if settings.changes:
        changed, unlike = _changed(prepared, rows, settings.changes)
        tables[Tables.WHAT_IF], notices = _lines(field, changed), [*notices, *unlike]
    attributions, against_peers, steps = [], [], []
    with runtime.stage("contributions"):
        for at, band in enumerate(tables[Tables.SCORES]["band"]):
            peers = peer_values(prepared, row := rows.take([at]))
            attributions.append(_attributions(field.method, row))
            against_peers.append(_peer_table(field, row, peers))
            steps += [(row.ids[0], *step) for step in improvements(field, row, peers, band)]
    tables = {Tables.ATTRIBUTIONS: pd.concat(attributions, ignore_index=True)} | tables
    tables[Tables.PEER_VALUES] = pd.concat(against_peers, ignore_index=True)
    tables[Tables.IMPROVEMENTS] = pd.DataFrame(steps, columns=Tables.IMPROVEMENTS.columns)
    summary: SheetSummary = {
        **run_summary("why", settings.summary(), runtime),
        "of": "organize",
        "table": deck.summary["table"],
        "changes": settings.changes,
        "time_unit": "",
        "horizons": [],
        "names": {measure.name: measure.label for measure in prepared.layout.measures},
        "field": {
            "rows": len(field.scores),
            "cuts": field.cuts.tolist(),
            "min_groups": field.rules.min_groups,
            "required": list(field.rules.required),
            "is_shrunk": rows.noise is not None,
            "peers": prepared.layout.peers,
            "title": next((name for name in rows.describing if "name" in name.lower()), "id"),
        },
    }
    notices += [notice for notice in saved.warnings if notice.urgency == WITHHOLDS]
    return Sheets(appeal_findings(summary, tables), tuple(notices), summary, tables)
