"""From a wide table to a deck of cards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Indices, Matrix, sample
from anchormap.geometry.filling import fit_gaussian
from anchormap.geometry.trees import CoupledTrees, coupled_trees, diffusion_axes, folders
from anchormap.messages import InputError, Notice, count, listing, require_whole, shorten
from anchormap.ratings.cards import add_round, round_code
from anchormap.ratings.preparation import CARD_ROWS, Measure, choose_core, standardise, weights
from anchormap.runtime import Runtime
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.encoding import learn_coding
from anchormap.tables.features import reading_notices
from anchormap.tables.joining import Join, join_tables
from anchormap.tables.measures import Measures, measure_notices, select_measures
from anchormap.tables.reader import Source, read_tables
from anchormap.workflows.deck import Deck, Layout, Rows, Study, card_tables
from anchormap.workflows.explain_settings import MAX_SEED, Names, plain
from anchormap.workflows.results import by_urgency, run_summary

GAUSSIAN_ROWS = 6_000
OWN_GROUPS = 10


def make_join(id: Names, long: Sequence[Any]) -> Join:
    pairs = [long] if long and isinstance(long[0], str) else long
    if not id or any(len(pair) != 2 for pair in pairs):
        raise InputError("Name the id column with --id, and give --long a measure column and a value column.")
    return Join((id,) if isinstance(id, str) else tuple(id), tuple((measure, value) for measure, value in pairs))


def _measures(selected: Measures, dictionary: Dictionary) -> list[Measure]:
    measures = []
    for column in selected.features.columns:
        entry, coding = dictionary[column.name], learn_coding(column, np.flatnonzero(column.known))
        measures.append(
            Measure(coding, column.label, column.unit, entry.group or "", entry.direction, entry.weight or 1.0)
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


def _core(z: Matrix, by_id: Indices, cards: int, seed: int) -> Indices:
    core = choose_core(~np.isnan(z), by_id, least=2 * CARD_ROWS * cards, seed=seed)
    if len(core) < CARD_ROWS * cards:
        most = len(core) // CARD_ROWS
        way_out = f"Ask for --cards {most}." if most >= 4 else f"Even 4 cards need {4 * CARD_ROWS}."
        raise InputError(
            f"{cards} cards of {CARD_ROWS} rows need {CARD_ROWS * cards:,} rows with measures, and the table "
            f"has {len(core):,}. {way_out}"
        )
    return core


def _coverage_notices(rows: Rows, core: Indices) -> list[Notice]:
    """Name the kinds of row that the cards hardly speak for."""
    missed = []
    for name, values in rows.describing.items():
        everyone, inside = pd.Series(values).value_counts(), pd.Series(values[core]).value_counts()
        for level, size in everyone[everyone >= max(30, len(values) / 20)].items():
            if inside.get(level, 0) < 0.15 * size * len(core) / len(values):
                missed.append(f"{inside.get(level, 0)} of the {size:,} rows with {shorten(name)} {listing([level])}")
    observed = (~np.isnan(rows.values)).sum(axis=1)
    notices = []
    if sparser := int((observed < observed[core].min()).sum()):
        message = (
            f"The cards are made from rows with at least {observed[core].min()} measures. They leave out "
            f"{count(sparser, 'row')} with fewer, whose scores assume that they are to be judged alike."
        )
        notices.append(Notice("coverage", message))
    if missed:
        message = f"The cards hold {listing(missed, most=4, quote=False)}. --peers makes them cover every group."
        notices.append(Notice("coverage", message))
    return notices


def make_cards(
    table: Source | Sequence[Source],
    *,
    id: Names,
    dictionary: Source | None = None,
    drop: Names = (),
    long: Sequence[Any] = (),
    cards: int = 32,
    seed: int = 0,
    sheet: str | None = None,
    quiet: bool = False,
) -> Deck:
    """Turn a wide table full of gaps into a few dozen cards for an expert to rate.

    Args:
        table: A frame or a file, or a list of them to join on the id.
        id: The id column. With several, each file takes the first that it has.
        dictionary: A frame or file with `column`, and any of `name`, `group`, `higher_is_better`, `weight`
            and `type`.
        drop: Columns that only describe the rows. Names may hold `*`.
        long: For a table with a line for each row and measure: its measure and value columns, or a list
            of such pairs.
        cards: The number of cards.
        seed: The same seed gives the same cards.
        sheet: The sheet to read from a workbook.
        quiet: Whether to hide the progress bars.

    Raises:
        InputError: If the input can't be used. The message says why.
    """
    require_whole("--cards", cards, 4, limits.CARDS)
    require_whole("--seed", seed, 0, MAX_SEED)
    runtime, join = Runtime(quiet=quiet), make_join(id, long)
    with runtime.stage("read"):
        ids, wide = join_tables(read_tables(table, sheet=sheet), join)
        entries = read_dictionary(dictionary, wide, besides=join.ids)
        selected = select_measures(wide, entries, drop=set(wide.find_all(drop, "--drop")))
        values = np.column_stack([column.values for column in selected.features.columns])
        rows = Rows(ids, values, {name: wide.text(name) for name in selected.describing}, wide.decimal)
        measures = _measures(selected, entries)
    with runtime.stage("trees"), runtime.bar("Trees and gaps", total=2) as bar:
        # Rows are taken in the order of their ids, so that shuffling the file changes nothing.
        z, by_id = standardise(values, measures), np.argsort(ids, kind="stable")
        core = _core(z, by_id, cards, seed)
        trees = coupled_trees(z[core] * weights(measures))
        members = [core[np.sort(folder)] for folder in folders(trees.row_affinity, np.arange(len(core)), cards)]
        bar.update()
        gaussian = fit_gaussian(z[sample(by_id, GAUSSIAN_ROWS, seed=seed)])
    layout = Layout(join, _with_groups(measures, trees), selected.describing, tuple(wide.columns), None)
    study = Study(layout, rows, core, trees.rows, trees.measures, diffusion_axes(trees.row_affinity, 2), gaussian)
    deck = add_round((), members, round_code(ids, values, members))
    settings = {"id": join.ids, "long": join.long, "drop": drop, "cards": cards, "seed": seed, "sheet": sheet}
    settings = {name: plain(value) for name, value in settings.items()} | {
        "dictionary": plain(dictionary, is_file=True)
    }
    gaps = float(np.isnan(values).mean())
    summary = run_summary("cards", settings, runtime)
    summary |= {
        "table": wide.name,
        "rows": {"total": len(ids), "core": len(core)},
        "measures": len(measures),
        "missing": gaps,
    }
    findings = (
        f"{count(len(ids), 'row')} by {count(len(measures), 'measure')}, {gaps:.0%} missing.",
        f"{cards} cards, each the average of about {len(core) // cards} of the {len(core):,} most complete rows.",
    )
    notices = [*measure_notices(selected, entries), *_coverage_notices(rows, core), *wide.notices, *entries.notices]
    notices += reading_notices(selected.features.columns)
    tables = card_tables(study, deck) | {"inputs": selected.features.table()}
    return Deck(findings, by_urgency(notices), summary, tables, study, deck)
