"""From a wide table to a deck of cards."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from anchormap.arrays import sample
from anchormap.catalogue.tables import Tables
from anchormap.geometry.trees import coupled_trees, diffusion_axes
from anchormap.messages import InputError
from anchormap.options import takes
from anchormap.ratings.cards import Card, add_round
from anchormap.ratings.dealing import card_folders, choose_core, with_groups
from anchormap.ratings.gaps import Fill, fit_fill
from anchormap.ratings.preparation import Measure, are_directed, scaled_by, standardise, weights
from anchormap.ratings.profiles import make_interview
from anchormap.ratings.reading import LEAST_RATED
from anchormap.ratings.sampling_error import fit_true_values
from anchormap.ratings.table import PreparedTable, Rows, peer_groups
from anchormap.runtime import Runtime
from anchormap.tables.gaussian import GaussianModel, fit_gaussian
from anchormap.workflows.organizing.deck import Deck, card_tables, profile_table
from anchormap.workflows.organizing.reading import FirstTable, read_first
from anchormap.workflows.organizing.settings import CardsSettings, Dealing
from anchormap.workflows.organizing.summary import DeckSummary
from anchormap.workflows.organizing.wording.cautions import coverage_notices, small_card_notices, spread_notices
from anchormap.workflows.organizing.wording.findings import deck_findings
from anchormap.workflows.result import run_summary

GAUSSIAN_ROWS = 6_000


def _card_count(rows: int, settings: Dealing) -> int:
    if (filled := rows // settings.card_rows) < LEAST_RATED:
        raise InputError(
            f"{rows} rows fill only {filled} cards of {settings.card_rows}, and {LEAST_RATED} are needed. "
            f"Give --card-rows {rows // LEAST_RATED} or fewer."
        )
    return min(settings.cards, filled)


def _fit_gaps(rows: Rows, measures: Sequence[Measure], seed: int) -> tuple[GaussianModel, Fill]:
    """Rows are taken in the order of their ids, so that shuffling the file changes nothing."""
    some = rows.take(sample(np.argsort(rows.ids, kind="stable"), GAUSSIAN_ROWS, seed=seed))
    reported = standardise(some.values, measures)
    gaussian = fit_gaussian(reported) if some.noise is None else fit_true_values(reported, some.noise)
    return gaussian, fit_fill(reported, some.noise, gaussian, are_directed(measures))


def exact_table(prepared: PreparedTable, seed: int) -> PreparedTable:
    """The table with every value in its means and deviations, so that a reader can work an exact score out."""
    table = prepared.on_scales(tuple(map(scaled_by, prepared.layout.measures, prepared.rows.values.T)))
    if table is prepared:
        return table
    with threadpool_limits(1):
        gaussian, fill = _fit_gaps(table.rows, table.layout.measures, seed)
    notices = (*spread_notices(prepared.layout.measures, table.layout.measures), *table.notices)
    return replace(table, gaussian=gaussian, fill=fill, notices=notices)


def _deal(given: FirstTable, settings: Dealing, runtime: Runtime) -> tuple[PreparedTable, tuple[Card, ...]]:
    rows, layout = given.rows, given.layout
    with runtime.bar("Trees and gaps", total=2) as bar, threadpool_limits(1):
        gaussian, fill = _fit_gaps(rows, layout.measures, settings.seed)
        z = rows.shrunk(layout.measures, gaussian, fill)
        bar.update()
        peer = np.zeros(len(z), int) if layout.peers is None else peer_groups(rows.describing[layout.peers])
        core = choose_core(z, np.argsort(rows.ids, kind="stable"), peer, settings.cards, settings.seed)
        trees = coupled_trees(z[core] * weights(layout.measures))
        members = [core[np.sort(own)] for own in card_folders(trees, peer[core], _card_count(len(core), settings))]
        axes = diffusion_axes(trees.row_affinity, 2)
    layout = replace(layout, measures=with_groups(layout.measures, trees))
    notices = (*small_card_notices(members, layout.noun), *coverage_notices(rows, core, layout.noun), *given.notices)
    prepared = PreparedTable(layout, rows, core, trees.rows, trees.measures, axes, gaussian, notices, fill)
    return prepared, add_round((), members, rows)


@takes(CardsSettings)
def make_cards(settings: CardsSettings) -> Deck:
    """Turn a wide table full of gaps into a few dozen cards for an expert to rate."""
    runtime = Runtime(quiet=settings.quiet)
    with runtime.stage("read"):
        given = read_first(settings)
    with runtime.stage("trees"):
        prepared, cards = _deal(given, settings, runtime)
        interview = make_interview(prepared)
    join = given.layout.join
    summary: DeckSummary = {
        **run_summary("cards", replace(settings, id=join.ids, long=join.long).summary(), runtime),
        "table": given.name,
        "rows": {"total": len(given.rows.ids), "core": len(prepared.core)},
        "measures": len(given.layout.measures),
        "missing": float(np.isnan(given.rows.values).mean()),
    }
    tables = card_tables(prepared, cards) | profile_table(prepared, interview) | {Tables.INPUTS: given.inputs}
    return Deck(
        deck_findings(summary, prepared, len(cards)),
        prepared.notices,
        summary,
        tables,
        prepared,
        cards,
        interview=interview,
    )
