"""The appeal sheet: why a row has its score, and what would change its band."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.attribution.improvements import fewest_improvements
from anchormap.attribution.shapley import shapley_values
from anchormap.catalogue.codes import WITHHOLDS, Code
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table, name_key
from anchormap.geometry.filling import tree_fill
from anchormap.messages import InputError, Notice, listing
from anchormap.ratings.bands import NOT_RATED, missing_groups
from anchormap.ratings.preparation import Measure, own_units
from anchormap.ratings.sampling_error import read_noise, with_sampling_error
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.changes import changed_table
from anchormap.tables.rereading import reread_column
from anchormap.workflows.organizing.appeal_wording import appeal_findings
from anchormap.workflows.organizing.deck import Rows
from anchormap.workflows.organizing.later_rows import read_later
from anchormap.workflows.organizing.peers import REACHES, ladders, peer_values
from anchormap.workflows.organizing.scores import row_flags
from anchormap.workflows.organizing.settings import AppealSettings
from anchormap.workflows.result import beside, run_summary
from anchormap.workflows.sheets import BASE, Sheets, SheetSummary, chosen_rows

if TYPE_CHECKING:
    from anchormap.workflows.organizing.atlas import Atlas

GAPS = "(gaps)"


def _only(rows: Rows, chosen: Indices | list[int]) -> Rows:
    describing = {name: cells[chosen] for name, cells in rows.describing.items()}
    noise = None if rows.noise is None else rows.noise[chosen]
    return replace(rows, ids=rows.ids[chosen], values=rows.values[chosen], describing=describing, noise=noise)


def _variants(row: Rows, values: Matrix) -> Rows:
    """One row with other values, and the same gaps and numbers of cases."""
    return replace(_only(row, [0] * len(values)), values=values)


def _z(atlas: "Atlas", rows: Rows) -> Matrix:
    return rows.z(atlas.fitted.scorer.measures, atlas.fitted.scorer.gaussian)


def _score(atlas: "Atlas", rows: Rows) -> Vector:
    return atlas.fitted.bent(atlas.fitted.unbent(_z(atlas, rows)))


def _lines(atlas: "Atlas", rows: Rows) -> pd.DataFrame:
    """What `apply` gives, but for the map, and so without its flag for rows unlike the core."""
    observed, scorer, score = (~np.isnan(rows.values)).sum(axis=1), atlas.fitted.scorer, _score(atlas, rows)
    missing = missing_groups(rows.values, scorer.measures)
    columns = {"score": np.where(observed > 0, score, np.nan), "observed": observed}
    columns["flag"] = row_flags(atlas.deck.prepared, observed, missing, np.zeros(len(score), bool))
    assessment = with_sampling_error(scorer.assess(_z(atlas, rows)), scorer, rows.noise)
    standing = atlas.fitted_field.standing(rows.values, score, assessment)
    return beside({"id": rows.ids}, rows.describing, {**columns, **standing, "missing_groups": missing})


def _contributions(atlas: "Atlas", row: Rows) -> tuple[float, Vector, float]:
    """The score of a row that is average in every measure; each measure's Shapley value against the average, with
    the row's own gaps; and what those gaps alone do. All share the bend at the scale's ends in proportion."""
    fitted, values = atlas.fitted, row.values[0]
    mean = fitted.scorer.gaussian.mean
    average, known = own_units(mean, fitted.scorer.measures), np.flatnonzero(~np.isnan(values))

    def unbent(is_own: Indices) -> Matrix:
        hybrids = np.tile(values, (len(is_own), 1))
        hybrids[:, known] = np.where(is_own, values[known], average[known])
        return fitted.unbent(_z(atlas, _variants(row, hybrids)))[:, None]

    (with_gaps,), shares = shapley_values(unbent, len(known), background=1, rows=1)
    ends, parts = fitted.unbent(np.vstack([mean, _z(atlas, row)])), np.zeros(len(values))
    bend = np.diff(fitted.bent(ends))[0] / np.diff(ends)[0] if abs(np.diff(ends)[0]) > 1e-9 else 1.0
    parts[known] = shares.ravel() * bend
    return float(fitted.bent(ends)[0]), parts, float((with_gaps - ends[0]) * bend)


def _attributions(atlas: "Atlas", row: Rows) -> pd.DataFrame:
    (base, parts, gaps), id = _contributions(atlas, row), row.ids[0]
    lines = [
        (id, measure.name, None if np.isnan(value) else f"{value:.12g}", part)
        for measure, value, part in zip(atlas.fitted.scorer.measures, row.values[0], parts, strict=True)
    ]
    lines.sort(key=lambda line: -abs(line[3]))
    rest = [(id, GAPS, None, gaps)] if abs(gaps) > 1e-12 else []
    return pd.DataFrame([(id, BASE, None, base), *lines, *rest], columns=Tables.ATTRIBUTIONS.columns)


def _peer_table(atlas: "Atlas", row: Rows, peers: Sequence[Vector]) -> pd.DataFrame:
    fitted, z, everyone = atlas.fitted, _z(atlas, row), atlas.deck.prepared.rows.values
    filled = tree_fill(z, fitted.paper.tree)[0] if fitted.paper else fitted.scorer.assess(z).filled
    fills = own_units(filled, fitted.scorer.measures)[0].clip(np.nanmin(everyone, axis=0), np.nanmax(everyone, axis=0))
    lines = [
        (
            row.ids[0],
            m.name,
            m.group,
            m.unit,
            m.direction,
            value,
            fill if np.isnan(value) else np.nan,
            len(own),
            *np.quantile(own, [0.25, 0.5, 0.75]),
        )
        for m, value, fill, own in zip(fitted.scorer.measures, row.values[0], fills, peers, strict=True)
    ]
    return pd.DataFrame(lines, columns=Tables.PEER_VALUES.columns)


def _improvements(atlas: "Atlas", row: Rows, peers: Sequence[Vector], band: str) -> list[tuple[object, ...]]:
    if band in (NOT_RATED, str(atlas.rules.bands)):
        return []

    def score(values: Matrix) -> Vector:
        return _score(atlas, _variants(row, values)).round(9)

    measures, values, goal = atlas.fitted.scorer.measures, row.values[0], atlas.fitted_field.cuts[int(band) - 1]
    for reach in REACHES:
        if steps := fewest_improvements(score, values, ladders(values, peers, measures, reach), goal):
            return [
                (row.ids[0], measures[at].name, values[at], target, then, 100 * reach) for at, target, then in steps
            ]
    return []


def _noise(rows: Rows, fresh: Matrix | None, measures: Sequence[Measure], changes: Mapping[str, str]) -> Matrix | None:
    """A changed value keeps its cases unless they are set too, and one that fills a gap is of typical precision."""
    if rows.noise is None or fresh is None:
        return None
    named = set(map(name_key, changes))
    is_set = np.array([m.precision is not None and name_key(m.precision.column) in named for m in measures])
    return np.where(is_set | np.isnan(fresh) | np.isnan(rows.noise), fresh, rows.noise)


def _changed(atlas: "Atlas", rows: Rows, changes: Mapping[str, str]) -> tuple[Rows, list[Notice]]:
    measures, everyone = atlas.fitted.scorer.measures, atlas.deck.prepared.rows.values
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
    notices = [Notice(Code.UNLIKE, f"The what-if puts {listing(odd)} beyond every fitted row's value.")] if odd else []
    return replace(rows, values=values, noise=noise), notices


def explain_scores(atlas: "Atlas", source: Source, settings: AppealSettings) -> Sheets:
    runtime, prepared = Runtime(), atlas.deck.prepared
    rows, notices = (prepared.rows, []) if source is None else read_later(prepared.layout, source, settings)[1:]
    where = atlas.summary["table"] if source is None else "The table"
    rows = _only(rows, chosen_rows(settings.ids, rows.ids, where, may_take_all=source is not None))
    if len(empty := rows.ids[np.isnan(rows.values).all(axis=1)]):
        raise InputError(
            f"There is no score to explain for {listing(empty)}: no measure is reported. Choose another --row."
        )
    tables = {Tables.SCORES.value: _lines(atlas, rows)}
    if source is None:
        tables[Tables.SCORES]["flag"] = atlas.scores.set_index("id")["flag"][rows.ids].to_numpy()
    if settings.changes:
        changed, unlike = _changed(atlas, rows, settings.changes)
        tables[Tables.WHAT_IF], notices = _lines(atlas, changed), [*notices, *unlike]
    attributions, against_peers, steps = [], [], []
    with runtime.stage("contributions"):
        for at, band in enumerate(tables[Tables.SCORES]["band"]):
            row, peers = _only(rows, [at]), peer_values(prepared, rows, at)
            attributions.append(_attributions(atlas, row))
            against_peers.append(_peer_table(atlas, row, peers))
            steps += _improvements(atlas, row, peers, band)
    tables = {Tables.ATTRIBUTIONS: pd.concat(attributions, ignore_index=True)} | tables
    tables[Tables.PEER_VALUES] = pd.concat(against_peers, ignore_index=True)
    tables[Tables.IMPROVEMENTS] = pd.DataFrame(steps, columns=Tables.IMPROVEMENTS.columns)
    field = atlas.fitted_field
    summary: SheetSummary = {
        **run_summary("why", settings.summary(), runtime),
        "of": "organize",
        "table": atlas.summary["table"],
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
    notices += [notice for notice in atlas.warnings if notice.urgency == WITHHOLDS]
    return Sheets(appeal_findings(summary, tables), tuple(notices), summary, tables)
