"""The appeal sheet: why a row has its score, and what would change its band."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Array, Indices, Matrix, Vector
from anchormap.attribution.shapley import fewest_improvements, shapley_values
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, count, listing
from anchormap.organizing.deck import Deck
from anchormap.organizing.reading import Later, read_later
from anchormap.organizing.scoring.bands import NOT_RATED, Unrated, row_flags
from anchormap.organizing.scoring.declared import DeclaredIndex
from anchormap.organizing.scoring.field import GAP_REMARKS, Field, score_later, score_notes
from anchormap.organizing.scoring.hierarchy import Group
from anchormap.organizing.scoring.measures import CARD_ROWS, Measure, own_units, read_noise
from anchormap.organizing.scoring.method import Method
from anchormap.organizing.scoring.scorer import Scored, bend
from anchormap.organizing.scoring.table import PreparedTable, Rows, measure_columns
from anchormap.organizing.settings import AppealSettings
from anchormap.results import (
    BASE,
    FieldSummary,
    Line,
    Result,
    Sheets,
    SheetSummary,
    beside,
    by_column,
    chosen_rows,
    run_summary,
)
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.encoding import Coding
from anchormap.tables.printing import as_used, changed_table, print_numbers

REACHES = (0.75, 0.9)
"""An improvement may go to the peers' better quartile or, if no number of those will do, to their best tenth."""
RUNGS = 40


def _variants(method: Method, row: Rows, values: Matrix) -> Vector:
    """The unbounded scores of one row with other values, and the same gaps and numbers of cases."""
    return method.unbounded(replace(row.take([0] * len(values)), values=values))


def measure_contributions(method: Method, row: Rows) -> tuple[float, Vector, float]:
    """The score of a row that is average in every measure; each measure's Shapley value against the average, with
    the row's own gaps; and what those gaps alone do. All share the bend at the scale's ends in proportion.

    A declared index parts its own score, as in its report, and there a gap has the part of what stands in for it.
    """
    if isinstance(method, DeclaredIndex):
        return method.base, method.measure_contributions(row.values)[0], 0.0
    values, average = row.values[0], method.average
    known = np.flatnonzero(~np.isnan(values))

    def hybrid_scores(is_own: Indices) -> Matrix:
        hybrids = np.tile(values, (len(is_own), 1))
        hybrids[:, known] = np.where(is_own, values[known], average[known])
        return _variants(method, row, hybrids)[:, None]

    (with_gaps,), shares = shapley_values(hybrid_scores, len(known), background=1, rows=1)
    base, parts = method.unbounded(replace(row, values=average[None], noise=None)), np.zeros(len(values))
    (kept,) = bend(method.bounded, _variants(method, row, row.values), base[0])
    parts[known] = shares.ravel() * kept
    return float(method.bounded(base)[0]), parts, float((with_gaps - base[0]) * kept)


def peer_values(field: Field, row: Rows) -> list[Vector]:
    """Each measure's reported values in the row's peer group; or in all fitted rows, where too few peers report it."""
    values, is_peer = field.table.rows.values, field.table.layout.peers is None or np.equal(*field.peers(row))
    return [
        column[known & is_peer if (known & is_peer).sum() >= CARD_ROWS else known]
        for column, known in zip(values.T, ~np.isnan(values.T), strict=True)
    ]


def _ladders(row: Vector, peers: Sequence[Vector], measures: Sequence[Measure], reach: float) -> dict[int, Vector]:
    """For each reported measure with a direction: peers' better values up to `reach`, as the sheet prints them."""
    found = {}
    for at, measure in enumerate(measures):
        if sign := measure.direction:
            rungs = np.quantile(sign * peers[at], np.linspace(0, reach, RUNGS), method="lower")
            rungs = np.unique([float(f"{rung:.6g}") for rung in rungs])
            found[at] = sign * rungs[rungs > sign * row[at]]
    return found


def improvements(field: Field, row: Rows, peers: Sequence[Vector], band: str) -> list[tuple[object, ...]]:
    """Each step to the next band: a measure, its value and target, the score then, and the peers' percentile."""
    if band in (NOT_RATED, str(field.rules.bands)):
        return []

    def score(values: Matrix) -> Vector:
        return field.method.bounded(_variants(field.method, row, values)).round(9)

    measures, values, goal = field.table.layout.measures, row.values[0], field.cuts[int(band) - 1]
    for reach in REACHES:
        if steps := fewest_improvements(score, values, _ladders(values, peers, measures, reach), goal):
            return [(measures[at].name, values[at], target, then, 100 * reach) for at, target, then in steps]
    return []


def _unrated(line: Line, field: FieldSummary) -> str:
    doubts = {Unrated.SPARSE: "it reports too little to tell its band", Unrated.GUESS: "its band would be a guess"}
    return f"Not rated: {doubts.get(line['not_rated_because'], 'a band needs ' + field['needs'])}."


def _chance(share: float) -> str:
    return ">99%" if share > 0.99 else f"{share:.0%}"


def _among_peers(line: Line, field: FieldSummary) -> str:
    if "peer_rank" not in line or line["band"] == NOT_RATED or (peers := field["peers"]) is None:
        return ""
    name = line[peers] if isinstance(line.get(peers), str) else "not given"
    band = "" if pd.isna(line["peer_band"]) else f", in band {line['peer_band']}"
    return f" Among its {line['peer_rows']:,} peers ({peers}: {name}) it ranks {line['peer_rank']:,}{band}."


def _noted(line: Line, told: str = "") -> str:
    """The row's notes beyond those `told`. The sheet marks each plain gap beside its measure instead."""
    remarks = (each for each in line["notes"].split("; ") if each not in ("", *told.split("; ")))
    said = [each for each in remarks if ", and " in each or not each.endswith(tuple(GAP_REMARKS.values()))]
    return f" Note: {'; '.join(said)}." if said else ""


def _rank(line: Line, field: FieldSummary, tried: Line | None) -> str:
    """`tried` is the row's line of `sensitivity`."""
    if pd.isna(line["field_rank"]):
        return "and no rank"
    spans = {"90% interval": (line["field_rank_low"], line["field_rank_high"])}
    if tried is not None and pd.notna(tried["rank_low"]):
        spans["under other weights or treatment of gaps,"] = tried["rank_low"], tried["rank_high"]
    said = "; ".join(f"{name} {low:,.0f} to {high:,.0f}" for name, (low, high) in spans.items() if low < high)
    return f"and rank {line['field_rank']:,} against {count(field['rows'], field['noun'])}" + f" ({said})" * bool(said)


def _standing(line: Line, field: FieldSummary, tried: Line | None = None) -> str:
    if pd.isna(line["score"]):
        return "No measure that counts is left, and so no score."
    if line["band"] == NOT_RATED:
        band = f"{_unrated(line, field)} What it reports gives a score of"
    else:
        is_exact = line["band_probability"] == 1 and line["field_rank_low"] == line["field_rank_high"]
        chance = "" if is_exact else f", with a probability of {_chance(line['band_probability'])}"
        band = f"Band {line['band']} of {len(field['cuts']) + 1} (1 is the worst){chance}. Score"
    return f"{band} {print_numbers([line['score']])[0]}, {_rank(line, field, tried)}.{_among_peers(line, field)}"


def _next_band(line: Line, steps: pd.DataFrame, field: FieldSummary) -> str:
    if line["band"] == NOT_RATED:
        if line["not_rated_because"] == Unrated.GUESS:
            return "It gets a band once the weights are better known, or it reports more."
        return "It gets a band once it reports enough."
    if (band := int(line["band"])) > len(field["cuts"]):
        return "It is in the best band."
    start = f"Band {band + 1} starts at a score of {print_numbers([field['cuts'][band - 1], line['score']])[0]}."
    if steps.empty:
        return f"{start} Even matching the best tenth of its peers wherever that helps would not reach it."
    return (
        f"{start} It gets there by improving {count(len(steps), 'measure')}, to no better than its peers' "
        f"{steps['peer_percentile'].iloc[0]:.0f}th percentile."
    )


def sentences(summary: SheetSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[Line]:
    """Each row's line of `scores`, with what both its findings and its sheet say of it."""
    steps, field = tables[Tables.IMPROVEMENTS], summary["field"]
    changes = ", ".join(f"{name} = {value or 'missing'}" for name, value in summary["changes"].items())
    tried = {line["id"]: line for line in tables.get(Tables.SENSITIVITY, pd.DataFrame()).to_dict("records")}
    for at, line in enumerate(tables[Tables.SCORES].to_dict("records")):
        said = {
            "line": line,
            "standing": _standing(line, field, tried.get(line["id"])),
            "noted": _noted(line),
            "what_if": "",
        }
        if changes:
            then = tables[Tables.WHAT_IF].to_dict("records")[at]
            said["what_if"] = f"What if {changes}? {_standing(then, field)}{_noted(then, line['notes'])}"
        yield said | {"next_band": _next_band(line, steps[steps["id"] == line["id"]], field)}


def _findings(summary: SheetSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    for said in sentences(summary, tables):
        yield f"{said['line']['id']}: {said['standing']}{said['noted']} {said['next_band']}"
        if said["what_if"]:
            yield f"{said['line']['id']}: {said['what_if']}"


GAPS = "(gaps)"


def _lines(field: Field, rows: Rows, scored: Scored, notes: Array) -> pd.DataFrame:
    """What `apply` gives, but for the map, and so without its flag for rows unlike the core."""
    columns: dict[str, object] = {"score": np.where(scored.is_scored, scored.score, np.nan)}
    columns["observed"] = (~np.isnan(rows.values)).sum(axis=1)
    columns["flag"] = row_flags(field.table, rows.values, field.method.counts, scored.is_withheld)
    standing = field.standing(rows.values, scored)
    if field.table.layout.peers is not None:
        fitted, own = field.peers(rows)
        rivals = np.where(own[:, None] == fitted, field.ranked_scores.round(9), np.nan)
        ranks = pd.Series(1 + (rivals > scored.score.round(9)[:, None]).sum(axis=1), dtype="Int64")
        columns["peer_rank"] = ranks.where(field.is_ranked(scored, standing))
        columns["peer_rows"] = (~np.isnan(rivals)).sum(axis=1)
    columns |= field.columns(rows, scored, standing)
    return beside({"id": rows.ids}, rows.describing, columns | {"notes": notes})


def _attributions(method: Method, row: Rows) -> pd.DataFrame:
    (base, parts, gaps), id = measure_contributions(method, row), row.ids[0]
    lines = [
        (id, measure.name, None if np.isnan(value) else f"{value:.12g}", part)
        for measure, value, part in zip(method.measures, row.values[0], parts, strict=True)
    ]
    lines.sort(key=lambda line: -abs(line[3]))
    rest = [(id, GAPS, None, gaps)] if abs(gaps) > 1e-12 else []
    return pd.DataFrame([(id, BASE, None, base), *lines, *rest], columns=Tables.ATTRIBUTIONS.columns)


def _peer_table(field: Field, row: Rows, reported: Vector, peers: Sequence[Vector]) -> pd.DataFrame:
    """`row` has the values that count, among them any that were carried forward into gaps of the `reported`."""
    measures, everyone = field.table.layout.measures, field.table.rows.values
    fills = own_units(field.method.fills(field.method.score(row, Runtime()))[0], measures)
    fills = np.where(np.isnan(row.values), fills.clip(np.nanmin(everyone, axis=0), np.nanmax(everyone, axis=0)), np.nan)
    lines = [
        (row.ids[0], m.name, m.group, m.unit, m.direction, value, fill, len(own), *np.quantile(own, [0.25, 0.5, 0.75]))
        for m, value, fill, own in zip(measures, row.values[0], fills[0], peers, strict=True)
    ]
    table = pd.DataFrame(lines, columns=Tables.PEER_VALUES.columns[:-2])
    table["carried"] = np.isnan(reported) & ~np.isnan(row.values[0])
    if isinstance(field.method, DeclaredIndex):
        table["normalised"] = field.method.used(row.values)[0]
    return table


def _outline(index: DeclaredIndex, parent: Group, depth: int = 0) -> Iterator[tuple[str, int, float]]:
    whole = index.weights[parent.columns].sum() or 1
    for group in parent.children:
        yield group.name, depth, float(index.weights[group.columns].sum() / whole)
        yield from _outline(index, group, depth + 1)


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
    unlike = Notice(Code.UNLIKE, f"The what-if puts {listing(odd)} beyond every fitted row's value.")
    return replace(rows, values=values, noise=noise), [unlike] if odd else []


def _field_summary(field: Field, table: str, rows: Rows) -> FieldSummary:
    layout = field.table.layout
    weights = field.method.group_weights(field.table.filled(field.table.core))
    summary: FieldSummary = {
        "table": table,
        "rows": len(field.ordered),
        "cuts": field.cuts.tolist(),
        "min_groups": field.rules.min_groups,
        "required": [",".join(names) for names in field.rules.any_of],
        "needs": field.rules.needs,
        "is_shrunk": rows.noise is not None,
        "peers": layout.peers,
        "title": field.table.title or "id",
        "noun": layout.noun,
        "gaps": field.method.gap_treatment,
        "weights": dict(zip(weights["group"], weights["weight"], strict=True)),
        "forms": {measure.name: list(measure.form) for measure in layout.measures},
    }
    if isinstance(index := field.method, DeclaredIndex):
        summary["index"] = {"scale": index.scale, "mean": index.mean, "groups": list(_outline(index, index.root))}
    return summary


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
        if (tried := saved.tables.get(Tables.SENSITIVITY)) is not None:
            tables[Tables.SENSITIVITY] = tried[tried["id"].isin(rows.ids)].reset_index(drop=True)
    if isinstance(method, DeclaredIndex):
        tables[Tables.SUBINDICES] = beside({"id": rows.ids}, method.subindices(rows.values))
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
            against_peers.append(_peer_table(field, row, reported.values[at], peers))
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
    return Sheets(tuple(_findings(summary, tables)), (*notices, *saved.withholding), summary, tables)
