"""The appeal sheet: why a row has its score, and what would change its band."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.codes import WITHHOLDS
from anchormap.catalogue.tables import Tables
from anchormap.files.numbers import read_literal
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.ratings.appeals import improvements, measure_contributions, peer_values
from anchormap.ratings.field import Field
from anchormap.ratings.flags import row_flags
from anchormap.ratings.method import Method, Scored, score_rows
from anchormap.ratings.preparation import Measure, own_units, standardise
from anchormap.ratings.sampling_error import read_noise
from anchormap.ratings.table import PreparedTable, Rows, peer_groups
from anchormap.ratings.weights import group_weights
from anchormap.ratings.withholding import carried, score_later
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.changes import changed_table
from anchormap.tables.rereading import reread_column
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.reading import Later, read_later
from anchormap.workflows.organizing.settings import AppealSettings
from anchormap.workflows.organizing.wording.appeal import appeal_findings, unlike_notices
from anchormap.workflows.result import Result, beside, run_summary
from anchormap.workflows.sheets import BASE, FieldSummary, Sheets, SheetSummary, by_column, chosen_rows

GAPS = "(gaps)"


def _lines(field: Field, rows: Rows, scored: Scored) -> pd.DataFrame:
    """What `apply` gives, but for the map, and so without its flag for rows unlike the core."""
    columns: dict[str, object] = {"score": np.where(scored.is_scored, scored.score, np.nan)}
    columns["observed"] = (~np.isnan(rows.values)).sum(axis=1)
    columns["flag"] = row_flags(field.table, rows.values, field.method.linear.counts, scored.is_withheld)
    if (peers := field.table.layout.peers) is not None:
        groups = peer_groups(np.r_[field.table.rows.describing[peers], rows.describing[peers]])
        rivals = np.where(
            groups[len(field.scores) :, None] == groups[: len(field.scores)], field.scores.round(9), np.nan
        )
        columns["peer_rank"] = 1 + (rivals > scored.score.round(9)[:, None]).sum(axis=1)
        columns["peer_rows"] = (~np.isnan(rivals)).sum(axis=1)
    return beside(
        {"id": rows.ids}, rows.describing, columns | field.columns(rows, scored, field.standing(rows.values, scored))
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
    z = standardise(row.values, measures)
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


def _as_stored(changes: Mapping[str, str], measures: Sequence[Measure]) -> dict[str, str]:
    """A what-if may name a measure, and give its value, as the sheet prints them."""
    stored, by_name = {}, {measure.name: measure for measure in measures}
    for name, text in by_column(changes, {measure.name: measure.label for measure in measures}).items():
        before, times, after = by_name[name].form if name in by_name else ("", 1, "")
        bare = text.strip().replace("−", "-").replace(before, "").removesuffix(after.strip()).strip()
        if bare.endswith("%") and name in by_name:
            (least, most), bare = by_name[name].coding.extent or (0, 100), bare[:-1].strip()
            if least < 0 or not 2 < most <= 100:
                raise InputError(f"--set gives '{text}' for '{name}', which is no percentage. Leave out the sign.")
        # No share is above 1, so such a number is a percentage, with its sign or without.
        number = read_literal(bare, ".")[0] if times > 1 else np.nan
        is_scaled = number > 1 or (text.strip().endswith("%") and not np.isnan(number))
        stored[name] = f"{number / times:.12g}" if is_scaled else bare
    return stored


def _changed(prepared: PreparedTable, rows: Rows, changes: Mapping[str, str]) -> tuple[Rows, list[Notice]]:
    measures, everyone = prepared.layout.measures, prepared.rows.values
    codings, changes = [measure.coding for measure in measures], _as_stored(changes, measures)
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
    runtime, prepared, method, everything = Runtime(), deck.prepared, field.method, np.array(True)
    later = (
        Later(deck.summary["table"], prepared.rows, everything, [])
        if source is None
        else read_later(prepared.layout, source, settings)
    )
    chosen, notices = (
        chosen_rows(settings.ids, later.rows.ids, later.name, may_take_all=source is not None),
        later.notices,
    )
    earlier = prepared.rows.at(pd.Index(prepared.rows.ids).get_indexer(later.rows.ids))
    rows, is_withheld = carried(method, later.rows, earlier, later.offered, runtime)
    rows, reported = rows.take(chosen), later.rows.take(chosen)
    scored = score_rows(method, rows, runtime)._replace(is_withheld=is_withheld[chosen])
    if len(empty := rows.ids[~scored.is_scored]):
        raise InputError(
            f"There is no score to explain for {listing(empty)}: no measure that counts is reported. Choose "
            "another --row."
        )
    tables = {Tables.SCORES.value: _lines(field, reported, scored)}
    if source is None:
        tables[Tables.SCORES]["flag"] = saved.tables[Tables.SCORES]["flag"].to_numpy()[chosen]
    if settings.changes:
        changed, unlike = _changed(prepared, rows, settings.changes)
        tables[Tables.WHAT_IF] = _lines(field, changed, score_later(method, changed, rows, everything, runtime))
        notices += unlike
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
        "table": later.name,
        "changes": settings.changes,
        "time_unit": "",
        "horizons": [],
        "names": {measure.name: measure.label for measure in prepared.layout.measures},
        "field": _field_summary(field, deck.summary["table"], rows),
    }
    notices += [notice for notice in saved.warnings if notice.urgency == WITHHOLDS]
    return Sheets(appeal_findings(summary, tables), tuple(notices), summary, tables)
