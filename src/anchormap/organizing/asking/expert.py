"""What the expert says of a deck's rows: answers, labels, follow-up or weights, read as evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import is_path, read_table
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.options import several
from anchormap.organizing.asking.answers import FRAME, Answers, holds_choices, merge_answers, read_answers, read_choices
from anchormap.organizing.asking.cards import Card, centroids
from anchormap.organizing.asking.raters import rated_evidence
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.cautions import evidence_notices, file_notices, revision_notices, unweighted_notices
from anchormap.organizing.deck import Deck
from anchormap.organizing.scoring.evidence import Evidence, number_or_class, ordered_classes, require_variety
from anchormap.organizing.scoring.hierarchy import stated_shares
from anchormap.organizing.scoring.measures import Measure, group_columns, has_measures
from anchormap.organizing.scoring.population import Population, make_population
from anchormap.organizing.scoring.skill import with_choices
from anchormap.organizing.scoring.table import measure_columns
from anchormap.organizing.settings import Expert, Stating
from anchormap.settings import Reading, Source
from anchormap.survival.cox import Likelihood, breslow, fit_linear_cox
from anchormap.survival.curves import Observed, horizon, restricted_means
from anchormap.survival.leaks import leak_notices
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import weight_column
from anchormap.tables.ids import column_of_ids, locate_ids, read_ids, require_unique

PERCENTILE = "{} (percentile)"
"""The heading under which a workbook shows a group beside the ratings."""
LEAST_LABELS, MOST_LABELS = 10, 20_000


def _refuse_measure(name: str, measures: Sequence[Measure]) -> None:
    if name_key(name) in (name_key(measure.name) for measure in measures):
        raise InputError(
            f"'{name}' is one of the measures, so the score would only copy it. "
            f"Start again from the table, with --drop '{name}'."
        )


def _row_evidence(kind: str, rows: Indices, values: Matrix, population: Population) -> Evidence:
    """Each of the rows as a card of its own, in the order of their ids."""
    require_variety(values[:, 0], f"rows with {kind}", LEAST_LABELS)
    ids = population.table.rows.ids
    kept = sample(np.argsort(ids[rows], kind="stable"), MOST_LABELS, seed=population.seed)
    cards = tuple(Card(ids[row], 0, np.array([row])) for row in rows[kept])
    return Evidence(kind, cards, values[kept], sampled_from=len(rows))


def _read_labels(table: Table, population: Population) -> Evidence:
    """A file of the id column and one more."""
    id_names, ids = population.table.layout.join.ids, population.table.rows.ids
    named = next((name for name in (*id_names, "id") if table.match(name)), None)
    key = table.find(named or column_of_ids(table, ids) or id_names[0], "the id")
    others = [name for name in table.named if name != key and table.columns[name].null_count < len(table)]
    if len(others) != 1:
        raise InputError(
            f"{table.name} needs the id and one column of labels. Beside '{key}' it has {listing(others) or 'none'}."
        )
    _refuse_measure(others[0], population.measures)
    given = read_ids(table, key)
    require_unique(given, table, "Give each row one label.")
    rows, column = locate_ids(given, ids, table.name, "the deck"), number_or_class(table, others[0])
    if (rows < 0).all():
        raise InputError(f"No id of {table.name}, such as '{given[0]}', is in the deck, which has '{ids[0]}'.")
    values, classes = ordered_classes(column, np.where(rows >= 0, population.table.worth[rows], np.nan))
    kept = (rows >= 0) & column.known & has_measures(population.z)[rows]
    evidence = _row_evidence("labels", rows[kept], values[kept], population)
    return replace(evidence, classes=classes, about={"label": others[0]}, unknown=list(given[rows < 0]))


LEAST_IN_STRATUM, STEPS, NUDGE = 50, 200, 0.01


@dataclass(frozen=True)
class CoxLabels:
    """Each row's restricted mean under cause-specific Cox models, plus its martingale residuals on that scale.

    The residuals have mean zero whatever the entry times and strata. Without them the labels would seem free
    of noise, and the score's intervals far too narrow.
    """

    filled: Matrix
    outcome: Outcome
    origin: float
    end: float

    def _means(self, log_risks: Matrix, hazards: Matrix) -> Vector:
        """`hazards` is (causes, steps), with the event first."""
        alive, (risk, area) = np.ones(log_risks.shape[1]), np.zeros((2, log_risks.shape[1]))
        risks = np.exp(log_risks)
        for step in hazards.T:
            ended = alive * -np.expm1(-(total := step @ risks))
            own = ended * step[0] * risks[0] / np.maximum(total, 1e-300)
            area, risk, alive = area + 1 - risk - own / 2, risk + own, alive - ended
        return area * (self.end - self.origin) / STEPS

    def __call__(self, used: Mask) -> Vector:
        """The labels of all rows, by coefficients that only the `used` rows have taught."""
        outcome, x = self.outcome, self.filled - self.filled.mean(axis=0)
        causes = [outcome, outcome.other_causes] if outcome.competing.any() else [outcome]
        log_risks = np.array([x @ fit_linear_cox(x[used], each.take(used), ridge=x.shape[1]) for each in causes])
        times = np.r_[-np.inf, np.linspace(self.origin, self.end, STEPS + 1)[1:]]
        hazards = np.diff([breslow(own, each).at(times) for own, each in zip(log_risks, causes, strict=True)])
        labels = means = self._means(log_risks, hazards)
        for own, each, nudge in zip(log_risks, causes, NUDGE * np.eye(len(causes)), strict=True):
            slope = outcome.weights @ (self._means(log_risks + nudge[:, None], hazards) - means) / NUDGE
            labels = labels + slope * Likelihood(own, each).residuals / outcome.weights / (outcome.weights @ each.event)
        return labels


def _strata(outcome: Outcome) -> list[Mask]:
    stratum = np.zeros(len(outcome), int) if outcome.stratum is None else outcome.stratum
    return [stratum == each for each in np.unique(stratum)]


def _shared_horizon(outcome: Outcome) -> float | None:
    """The horizon that every stratum reaches; None if pseudo-values aren't valid, or it is under half the cohort's."""
    sizes = np.array([]) if outcome.stratum is None else np.unique(outcome.stratum, return_counts=True)[1]
    if outcome.entry is not None or (sizes < LEAST_IN_STRATUM).any():
        return None
    end = min(horizon(outcome.take(rows)) for rows in _strata(outcome))
    return end if end >= horizon(outcome) / 2 else None


def _pseudo_values(outcome: Outcome, end: float) -> Vector:
    values = np.zeros(len(outcome))
    for rows in _strata(outcome):
        values[rows] = restricted_means(outcome.take(rows).pooled, end)
    return values


def _survival_labels(outcome: Outcome, population: Population) -> Evidence:
    """Labels whose weighted mean over rows with like measures estimates their restricted mean survival."""
    rows = np.flatnonzero(outcome.known & has_measures(population.z))
    known = outcome.take(rows)
    if (events := int(known.event.sum())) < LEAST_LABELS:
        raise InputError(f"The rows with measures have {events} events, and {LEAST_LABELS} are needed.")
    shared = _shared_horizon(known)
    origin, end = max(outcome.origin, 0.0), shared or horizon(known)
    if end <= origin or not Observed(known).is_estimable:
        raise InputError(
            f"Too few rows with measures are at risk soon after {origin:g} to estimate survival from then. "
            "Remove the earliest rows, or measure time from entry."
        )
    values = _pseudo_values(known, end) if shared else known.time
    evidence = _row_evidence("survival", rows, values[:, None], population)
    rows = np.concatenate([card.members for card in evidence.cards])
    about: dict[str, str | float] = {"horizon": end, "events": events}
    if origin:
        about["origin"] = origin
    evidence = replace(evidence, about=about, outcome=outcome.take(rows))
    if shared:
        return replace(evidence, values=evidence.within_strata(evidence.values))
    labels = CoxLabels(population.table.filled(rows), outcome.take(rows), origin, end)
    return replace(evidence, values=labels(np.ones(len(rows), bool))[:, None], relabel=labels)


def _weight_lines(table: Table) -> list[tuple[str, float]]:
    groups, column = (table.find(name, "--group-weights needs it") for name in ("group", "weight"))
    lines = list(zip((name or "" for name in table.text(groups)), weight_column(table, column), strict=True))
    for (group, weight), text in zip(lines, table.text(column), strict=True):
        if not 0 <= weight < np.inf:
            fact = f"a negative weight, {weight:g}" if weight < 0 else f"the weight '{text}'" if text else "no weight"
            raise InputError(f"{table.name} gives '{group}' {fact}. Give a number from 0 up.")
    return lines


def as_deck(result: object) -> Deck:
    if not isinstance(result, Deck | Atlas):
        raise InputError(f"This needs a deck of cards, as `cards` makes it, and got: {type(result).__name__}.")
    return result.deck if isinstance(result, Atlas) else result


def _sources(ratings: Source | Sequence[Source] | None) -> Sequence[Source]:
    if isinstance(ratings, pd.Series) or (isinstance(ratings, Mapping) and not {"card", "choice"} & set(ratings)):
        return [pd.DataFrame(list(ratings.items()), columns=["card", "rating"])]
    return () if ratings is None else ratings if isinstance(ratings, list | tuple) else [ratings]


def deck_ratings(
    deck: Deck, ratings: Source, reading: Reading, withdraw: Sequence[str] = (), population: Population | None = None
) -> Evidence:
    """The deck's stored ratings and choices, and any more as files or frames, or as a mapping from card to rating."""
    if not deck.card_list:
        raise InputError("This result was made from a table, and has no cards to rate. Make some with `cards`.")
    deck.require_answers()
    shown = [*deck.cards.columns, *map(PERCENTILE.format, deck.tables[Tables.CARD_GROUPS]["group"].unique())]
    rated, chosen, notices, cards = [], [], [], deck.card_list
    for source in _sources(ratings):
        table, file = read_table(source, reading, name=FRAME), Path(source).name if is_path(source) else FRAME
        if holds_choices(table):
            chosen.append(read_choices(table, file, deck.interview))
        else:
            rated.append(read_answers(table, file, cards, shown))
        notices += file_notices(table)
    (answers, choices), revised = merge_answers(Answers(deck.answers, deck.choices), rated, chosen, withdraw, cards)
    evidence = Evidence("choices")
    if answers is not None:
        evidence = rated_evidence(answers, cards, centroids(deck.prepared.worth[:, None], cards)[:, 0])
    if choices is not None:
        has_weights = isinstance(reading, Stating) and reading.group_weights is not None
        population = population or make_population(deck.prepared, 0)
        evidence = with_choices(evidence, choices, deck.interview, population, has_weights=has_weights)
    return _noted(evidence, deck, [*notices, *revision_notices(revised, cards)])


def with_stated(evidence: Evidence, deck: Deck, settings: Stating) -> Evidence:
    """The evidence with the expert's group weights, if any were given."""
    if (given := settings.group_weights) is None:
        return evidence
    measures = deck.prepared.layout.measures
    if isinstance(given, Mapping) and not given:
        return replace(evidence, stated=stated_shares(measures, [])[0])
    if isinstance(given, pd.Series) or (isinstance(given, Mapping) and np.ndim(given.get("group", 0)) == 0):
        given = pd.DataFrame(list(given.items()), columns=["group", "weight"])
    table = read_table(given, settings, name="The table of group weights")
    stated, implied = stated_shares(measures, _weight_lines(table), table.name)
    unweighted = unweighted_notices(dict(zip(group_columns(measures), stated, strict=True)))
    if implied:
        each = listing((f"'{name}' {share:.0%}" for name, share in implied.items()), most=8, quote=False)
        message = f"The stated weights have no line for these groups, whose shares among their siblings are: {each}."
        unweighted.append(Notice(Code.UNWEIGHTED, message))
    return replace(evidence, stated=stated, notices=(*evidence.notices, *file_notices(table), *unweighted))


def _noted(evidence: Evidence, deck: Deck, first: Sequence[Notice]) -> Evidence:
    return replace(evidence, notices=(*first, *evidence_notices(evidence, len(deck.card_list))))


def _follow_up(deck: Deck, population: Population, expert: Expert) -> Evidence:
    for name in (expert.time, expert.event, expert.start, expert.entry, expert.weights, expert.strata):
        _refuse_measure(name or "", population.measures)
    rows = deck.prepared.rows
    table = read_table(rows.describing or {"id": rows.ids}, Reading(real=expert.real), name=deck.summary["table"])
    read = read_outcome(replace(table, decimal=rows.decimal, missing=(*rows.missing, *expert.codes)), expert)
    columns = measure_columns(rows, population.measures)
    vouched = read_table({each.name: [0] for each in columns}, name="The deck").find_all(expert.vouch, "--vouch")
    suspects = [each for each in columns if each.name not in vouched]
    leaks = leak_notices(suspects, read.outcome, np.argsort(rows.ids, kind="stable"))
    return _noted(_survival_labels(read.outcome, population), deck, [*leaks, *read.notices])


def read_evidence(deck: Deck, population: Population, expert: Expert) -> Evidence:
    ratings, labels = expert.ratings, expert.labels
    is_alone = labels is None and not expert.time and expert.group_weights is None
    is_rated = (
        ratings is not None or bool(several(expert.withdraw)) or (is_alone and (deck.was_answered or bool(deck.raters)))
    )
    ways = is_rated + (labels is not None) + bool(expert.time)
    if ways > 1 or (not ways and expert.group_weights is None) or bool(expert.time) != bool(expert.event):
        raise InputError("Give one of --ratings, --labels, or --time with --event; or --group-weights.")
    if not expert.time and (expert.entry or expert.weights or expert.strata):
        raise InputError("--entry, --weights and --strata describe follow-up. Give them with --time and --event.")
    evidence = Evidence("weights")
    if is_rated:
        evidence = deck_ratings(deck, ratings, expert, several(expert.withdraw), population)
    elif expert.time:
        evidence = _follow_up(deck, population, expert)
    elif labels is not None:
        if isinstance(labels, pd.Series | pd.DataFrame) and not pd.api.types.is_numeric_dtype(labels.index):
            labels = labels.reset_index() if np.ndim(labels) == 1 or labels.shape[1] == 1 else labels
        table = read_table(labels, expert, name="The labels table")
        evidence = _noted(_read_labels(table, population), deck, file_notices(table))
    return with_stated(evidence, deck, expert)
