"""From a wide table to a deck of cards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.arrays import Array, Indices, Matrix, sample
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_tables
from anchormap.files.table import Table
from anchormap.forks import beside
from anchormap.geometry.filling import fit_gaussian
from anchormap.geometry.trees import CoupledTrees, coupled_trees, diffusion_axes, folders
from anchormap.messages import InputError, Notice, shorten
from anchormap.options import takes
from anchormap.ratings.cards import Card, add_round, round_code
from anchormap.ratings.preparation import CARD_ROWS, CORE_ROWS, Measure, choose_core, standardise, weights
from anchormap.ratings.reading import LEAST_RATED
from anchormap.ratings.sampling_error import fit_true_values, read_noise
from anchormap.runtime import Runtime
from anchormap.tables.cases import learn_precision
from anchormap.tables.dictionary import Dictionary, precision_pairs, read_dictionary
from anchormap.tables.encoding import learn_coding
from anchormap.tables.features import reading_notices
from anchormap.tables.joining import join_tables, make_join
from anchormap.tables.measures import Measures, measure_notices, select_measures
from anchormap.workflows.organizing.deck import Deck, Layout, PreparedTable, Rows, card_tables, peer_groups
from anchormap.workflows.organizing.settings import CardsSettings, Dealing, WideTable
from anchormap.workflows.organizing.summary import DeckSummary
from anchormap.workflows.organizing.wording import coverage_notices, deck_findings, small_card_notices
from anchormap.workflows.result import run_summary

GAUSSIAN_ROWS = 6_000
OWN_GROUPS = 10
LEAST_ROWS = 12


def _measures(selected: Measures, dictionary: Dictionary, table: Table, ids: Array) -> list[Measure]:
    measures = []
    for column in selected.features.columns:
        entry, coding = dictionary[column.name], learn_coding(column, np.flatnonzero(column.known))
        measures.append(
            Measure(
                coding,
                column.label,
                column.unit,
                entry.group or "",
                entry.direction,
                entry.weight or 1.0,
                learn_precision(table, column, entry, ids),
            )
        )
    return measures


def _with_groups(measures: Sequence[Measure], trees: CoupledTrees) -> tuple[Measure, ...]:
    """Without declared groups, a few measures are a group each, and many are grouped by their tree."""
    if any(measure.group for measure in measures):
        return tuple(replace(measure, group=measure.group or "other") for measure in measures)
    if len(measures) <= OWN_GROUPS:
        return tuple(replace(measure, group=measure.label) for measure in measures)
    groups: dict[int, str] = {}
    for folder in folders(trees.measure_affinity, np.arange(len(measures)), 4 if len(measures) < 24 else 8):
        central = folder[trees.measure_affinity[np.ix_(folder, folder)].sum(axis=1).argmax()]
        groups |= dict.fromkeys(folder.tolist(), f"{shorten(measures[central].label, 30)} and {len(folder) - 1} alike")
    return tuple(replace(measure, group=groups[at]) for at, measure in enumerate(measures))


def _card_folders(trees: CoupledTrees, peer: Indices, cards: int) -> list[Indices]:
    """A few peer groups get cards of their own, by their size. Of many, each card just draws on all."""
    sizes = np.unique(peer, return_counts=True)[1]
    rows = min(CARD_ROWS, len(peer) // cards)
    if len(sizes) > cards / 2 or (sizes // rows).sum() < cards or sizes.min() < rows:
        return folders(trees.row_affinity, np.arange(len(peer)), cards)
    shares = np.ones(len(sizes), int)
    while shares.sum() < cards:
        shares[(sizes / (shares + 1)).argmax()] += 1
    groups = (np.flatnonzero(peer == group) for group in np.unique(peer))
    return [
        folder for own, share in zip(groups, shares, strict=True) for folder in folders(trees.row_affinity, own, share)
    ]


def _card_count(rows: int, settings: Dealing) -> int:
    if (filled := rows // settings.card_rows) < LEAST_RATED:
        raise InputError(
            f"{rows} rows fill only {filled} cards of {settings.card_rows}, and {LEAST_RATED} are needed. "
            f"Give --card-rows {rows // LEAST_RATED} or fewer."
        )
    return min(settings.cards, filled)


def _core(z: Matrix, by_id: Indices, peer: Indices, cards: int, seed: int) -> Indices:
    """Each peer group gives its own most complete rows, in proportion to its size."""
    known, chosen = ~np.isnan(z), np.zeros(len(z), bool)
    by_id = by_id[known[by_id].any(axis=1)]
    for own in (by_id[peer[by_id] == group] for group in np.unique(peer[by_id])):
        share = len(own) / len(by_id)
        least = max(int(np.ceil(2 * CARD_ROWS * cards * share)), CARD_ROWS if peer.max() < cards else 1)
        chosen[choose_core(known, own, least=least, most=round(CORE_ROWS * share), seed=seed)] = True
    core = by_id[chosen[by_id]]
    if len(core) < LEAST_ROWS:
        raise InputError(f"Cards need {LEAST_ROWS} rows with measures, and the table has {len(core)}. Add more rows.")
    return core


@dataclass(frozen=True)
class _Input:
    """The table as it was read. `later_notices` follow those on coverage."""

    name: str
    layout: Layout
    rows: Rows
    inputs: pd.DataFrame
    notices: list[Notice]
    later_notices: list[Notice]


def _read(settings: WideTable) -> _Input:
    join, files = make_join(settings.id, settings.long), read_tables(settings.table, settings)
    if join.long:
        join = replace(join, beside=precision_pairs(settings.dictionary, files[0].beside))
    ids, wide = join_tables(files, join)
    del files
    entries = read_dictionary(settings.dictionary, wide, besides=join.ids)
    wide = wide.declaring(entries.codes)
    peers = None if settings.peers is None else wide.find(settings.peers, "--peers")
    selected = select_measures(wide, entries, drop={*wide.find_all(settings.drop, "--drop"), *filter(None, [peers])})
    if peers is not None and peers not in selected.describing:
        raise InputError(f"Column '{peers}' (--peers) is empty, or ignored by the dictionary.")
    values = np.column_stack([column.values for column in selected.features.columns])
    measures = tuple(_measures(selected, entries, wide, ids))
    noise = read_noise(wide, selected.features.columns, measures, ids)
    rows = Rows(ids, values, {name: wide.text(name) for name in selected.describing}, wide.decimal, wide.missing, noise)
    layout = Layout(join, measures, selected.describing, tuple(wide.columns), peers)
    later = [*wide.notices, *entries.notices, *reading_notices(selected.features.columns)]
    return _Input(wide.name, layout, rows, selected.features.table(), measure_notices(selected, entries), later)


def _deal(given: _Input, settings: Dealing, runtime: Runtime) -> tuple[PreparedTable, tuple[Card, ...]]:
    rows, layout = given.rows, given.layout
    with runtime.bar("Trees and gaps", total=2) as bar, threadpool_limits(1):
        # Rows are taken in the order of their ids, so that shuffling the file changes nothing.
        z, by_id = standardise(rows.values, layout.measures), np.argsort(rows.ids, kind="stable")
        some = sample(by_id, GAUSSIAN_ROWS, seed=settings.seed)
        if rows.noise is None:
            modelled = beside(partial(fit_gaussian, z[some]))
        else:
            gaussian = fit_true_values(z[some], rows.noise[some])
            z = rows.z(layout.measures, gaussian)
        bar.update()
        peer = np.zeros(len(z), int) if layout.peers is None else peer_groups(rows.describing[layout.peers])
        core = _core(z, by_id, peer, settings.cards, settings.seed)
        trees = coupled_trees(z[core] * weights(layout.measures))
        number = _card_count(len(core), settings)
        members = [core[np.sort(folder)] for folder in _card_folders(trees, peer[core], number)]
        layout, axes = (
            replace(layout, measures=_with_groups(layout.measures, trees)),
            diffusion_axes(trees.row_affinity, 2),
        )
        if rows.noise is None:
            gaussian = modelled()
    notices = (*given.notices, *small_card_notices(members), *coverage_notices(rows, core), *given.later_notices)
    prepared = PreparedTable(layout, rows, core, trees.rows, trees.measures, axes, gaussian, notices)
    return prepared, add_round((), members, round_code(rows.ids, rows.values, members))


@takes(CardsSettings)
def make_cards(settings: CardsSettings) -> Deck:
    """Turn a wide table full of gaps into a few dozen cards for an expert to rate."""
    runtime = Runtime(quiet=settings.quiet)
    with runtime.stage("read"):
        given = _read(settings)
    with runtime.stage("trees"):
        prepared, cards = _deal(given, settings, runtime)
    join = given.layout.join
    summary: DeckSummary = {
        **run_summary("cards", replace(settings, id=join.ids, long=join.long).summary(), runtime),
        "table": given.name,
        "rows": {"total": len(given.rows.ids), "core": len(prepared.core)},
        "measures": len(given.layout.measures),
        "missing": float(np.isnan(given.rows.values).mean()),
    }
    tables = card_tables(prepared, cards) | {Tables.INPUTS: given.inputs}
    return Deck(deck_findings(summary, len(cards)), prepared.notices, summary, tables, prepared, cards)
