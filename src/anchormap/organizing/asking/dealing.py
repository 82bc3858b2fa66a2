"""The core of well-reported rows, and the first cards that are made from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from anchormap.arrays import Indices, Mask, Matrix, sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, Notice, listing, shorten
from anchormap.options import takes
from anchormap.organizing.asking.cards import Card, add_round
from anchormap.organizing.asking.profiles import Interview, make_interview
from anchormap.organizing.asking.raters import LEAST_RATED
from anchormap.organizing.cautions import coverage_notices, small_card_notices, spread_notices
from anchormap.organizing.deck import Deck, DeckSummary, card_tables, profile_table
from anchormap.organizing.findings import deck_findings
from anchormap.organizing.paper.trees import CoupledTrees, coupled_trees, diffusion_axes, folders
from anchormap.organizing.reading import FirstTable, read_first
from anchormap.organizing.scoring.measures import (
    CARD_ROWS,
    Measure,
    are_directed,
    fit_true_values,
    group_columns,
    scaled_by,
    standardise,
    weights,
)
from anchormap.organizing.scoring.table import Fill, PreparedTable, Rows, fit_fill, peer_groups
from anchormap.organizing.settings import CardsSettings, Dealing, OrganizeSettings
from anchormap.results import run_summary
from anchormap.runtime import Runtime
from anchormap.tables.filling import GaussianModel, fit_gaussian

CORE_ROWS, LEAST_ROWS = 2_500, 12
RARE, COMPLETE = 0.1, 0.9
OWN_GROUPS = 10


def _most_complete(known: Mask, rows: Indices, *, least: int, most: int, seed: int) -> Indices:
    """The nearly complete among `rows`, in their order.

    The paper asks for 90% of all measures, which can leave almost nothing. We count only the measures that
    a tenth of these rows report, and lower the bar until a third of them, and at least `least`, pass.
    """
    own = known[rows]
    reported = own.mean(axis=0)
    common = reported >= min(RARE, reported.max())
    completeness = own[:, common].mean(axis=1)
    wanted = min(len(rows), max(least, min(len(rows) // 3, most)))
    bar = min(COMPLETE, np.sort(completeness)[-wanted])
    return sample(rows[(completeness >= bar) & (completeness > 0)], max(most, least), seed=seed)


def choose_core(z: Matrix, by_id: Indices, peer: Indices, cards: int, seed: int) -> Indices:
    """Each peer group gives its own most complete rows, in proportion to its size."""
    known, chosen = ~np.isnan(z), np.zeros(len(z), bool)
    by_id = by_id[known[by_id].any(axis=1)]
    for own in (by_id[peer[by_id] == group] for group in np.unique(peer[by_id])):
        share = len(own) / len(by_id)
        least = max(int(np.ceil(2 * CARD_ROWS * cards * share)), CARD_ROWS if peer.max() < cards else 1)
        chosen[_most_complete(known, own, least=least, most=round(CORE_ROWS * share), seed=seed)] = True
    core = by_id[chosen[by_id]]
    if len(core) < LEAST_ROWS:
        raise InputError(
            f"A ranking needs {LEAST_ROWS} rows with measures, and the table has {len(core)}. Add more rows."
        )
    return core


def with_groups(measures: Sequence[Measure], trees: CoupledTrees) -> tuple[Measure, ...]:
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


def card_folders(trees: CoupledTrees, peer: Indices, cards: int) -> list[Indices]:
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


def _prepare(given: FirstTable, settings: Dealing, runtime: Runtime) -> tuple[PreparedTable, CoupledTrees, Indices]:
    """The table, and its core's trees and peer groups."""
    rows, layout = given.rows, given.layout
    with runtime.bar("Trees and gaps", total=2) as bar, threadpool_limits(1):
        gaussian, fill = _fit_gaps(rows, layout.measures, settings.seed)
        z = rows.shrunk(layout.measures, gaussian, fill)
        bar.update()
        peer = np.zeros(len(z), int) if layout.peers is None else peer_groups(rows.describing[layout.peers])
        core = choose_core(z, np.argsort(rows.ids, kind="stable"), peer, settings.cards, settings.seed)
        trees = coupled_trees(z[core] * weights(layout.measures))
        axes = diffusion_axes(trees.row_affinity, 2)
    layout = replace(layout, measures=with_groups(layout.measures, trees))
    prepared = PreparedTable(layout, rows, core, trees.rows, trees.measures, axes, gaussian, (*given.notices,), fill)
    return prepared, trees, peer[core]


def _deal(given: FirstTable, settings: Dealing, runtime: Runtime) -> tuple[PreparedTable, tuple[Card, ...]]:
    prepared, trees, peer = _prepare(given, settings, runtime)
    rows, core, noun = given.rows, prepared.core, given.layout.noun
    with threadpool_limits(1):
        members = [core[np.sort(own)] for own in card_folders(trees, peer, _card_count(len(core), settings))]
    notices = (*small_card_notices(members, noun), *coverage_notices(rows, core, noun), *given.notices)
    return replace(prepared, notices=notices), add_round((), members, rows)


def _summary(given: FirstTable, prepared: PreparedTable, settings: CardsSettings, runtime: Runtime) -> DeckSummary:
    join = given.layout.join
    return {
        **run_summary("cards", replace(settings, id=join.ids, long=join.long).summary(), runtime),
        "table": given.name,
        "rows": {"total": len(given.rows.ids), "core": len(prepared.core)},
        "measures": len(given.layout.measures),
        "missing": float(np.isnan(given.rows.values).mean()),
    }


def _by_dictionary(given: FirstTable) -> tuple[FirstTable, dict[str, float]]:
    """The table and its groups' weights, where only the dictionary has any. Declared groups are equal. Without
    them each measure is a group, since equal groups from a tree would weigh measures by how few resemble them."""
    measures = given.layout.measures
    if any(measure.group for measure in measures):
        lone = [measures[own[0]] for own in group_columns(measures).values() if len(own) == 1]
        if idle := [measure.name for measure in lone if measure.weight != 1]:
            message = (
                f"The dictionary's weight had no effect on {listing(idle)}: it counts within a group, and each is "
                "alone in its own. The groups weigh equally, unless you give --group-weights."
            )
            given = given._replace(notices=[Notice(Code.DICTIONARY, message), *given.notices])
        return given, {}
    # A slash would nest the groups.
    names = [measure.label.replace("/", " per ") for measure in measures]
    names = [name if names.count(name) == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)]
    measures = tuple(replace(measure, group=name) for measure, name in zip(measures, names, strict=True))
    weights = {measure.group: measure.weight for measure in measures if measure.direction}
    return given._replace(layout=replace(given.layout, measures=measures)), weights


def without_cards(whole: OrganizeSettings, runtime: Runtime) -> tuple[Deck, OrganizeSettings]:
    """The table alone, prepared as for cards so that it gets the same scores either way; and the options left."""
    settings, rest = whole.for_table()
    with runtime.stage("read"):
        given = read_first(settings)
    if rest.group_weights is None and rest.labels is None and not rest.time:
        given, stated = _by_dictionary(given)
        rest = replace(rest, group_weights=stated)
    with runtime.stage("trees"):
        prepared, _, _ = _prepare(given, settings, runtime)
    summary, none = _summary(given, prepared, settings, runtime), np.zeros((0, len(given.layout.measures)), int)
    interview = Interview("", none.astype(float), none, np.zeros((0, 2), int), np.zeros((0, 3), int))
    return Deck((), prepared.notices, summary, {Tables.INPUTS: given.inputs}, prepared, (), interview), rest


@takes(CardsSettings)
def make_cards(settings: CardsSettings) -> Deck:
    """Turn a wide table full of gaps into a few dozen cards for an expert to rate."""
    runtime = Runtime(quiet=settings.quiet)
    with runtime.stage("read"):
        given = read_first(settings)
    with runtime.stage("trees"):
        prepared, cards = _deal(given, settings, runtime)
        interview = make_interview(prepared)
    summary = _summary(given, prepared, settings, runtime)
    tables = card_tables(prepared, cards) | profile_table(prepared, interview) | {Tables.INPUTS: given.inputs}
    findings = deck_findings(summary, prepared, len(cards))
    return Deck(findings, prepared.notices, summary, tables, prepared, cards, interview)
