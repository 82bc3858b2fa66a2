"""The organize workflow: a deck and its ratings, to scores, ranks and a map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from anchormap.messages import InputError, count, listing, require_choice, require_whole
from anchormap.ratings.cards import centroids
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import weight_tables
from anchormap.ratings.labels import read_labels, refuse_measure, survival_labels
from anchormap.ratings.reading import read_ratings
from anchormap.runtime import Runtime
from anchormap.tables.outcome import OutcomeColumns, read_outcome
from anchormap.tables.reader import Source, read_table, read_tables
from anchormap.workflows.atlas import Atlas, flag_notices, score_tables
from anchormap.workflows.atlas_checks import check_atlas, map_notices, skill
from anchormap.workflows.deck import Deck, Study
from anchormap.workflows.explain_settings import MAX_SEED
from anchormap.workflows.learning import learn, make_setting
from anchormap.workflows.mapper import Placement
from anchormap.workflows.regions import find_regions, region_tables
from anchormap.workflows.results import beside, by_urgency, run_summary

NEAREST = 5
PERCENTILE = "{} (percentile)"
"""The heading under which a workbook shows a group beside the ratings."""
_SOURCES = {"ratings": ("rated card", ""), "labels": ("row", " with a label"), "survival": ("row", " with follow-up")}


def as_deck(deck: Any) -> Deck:
    if not isinstance(deck, Deck | Atlas):
        raise InputError(f"This needs a deck of cards, as `cards` makes it, and got: {type(deck).__name__}.")
    return deck.deck if isinstance(deck, Atlas) else deck


def deck_ratings(deck: Deck, ratings: Any, sheet: str | None) -> Evidence:
    """Ratings as files or frames, or as a mapping from card to rating."""
    if isinstance(ratings, pd.Series) or (isinstance(ratings, Mapping) and "card" not in ratings):
        ratings = pd.DataFrame(list(ratings.items()), columns=["card", "rating"])
    shown = [*deck.cards.columns, *map(PERCENTILE.format, deck.tables["card_groups"]["group"].unique())]
    worth = centroids(deck._study.worth[:, None], deck._cards)[:, 0]
    return read_ratings(read_tables(ratings, sheet=sheet, name="The ratings table"), deck._cards, worth, shown)


def _evidence(
    deck: Deck, ratings: Any, labels: Source | None, outcome: OutcomeColumns, sheet: str | None, seed: int
) -> Evidence:
    ways = (ratings is not None) + (labels is not None) + bool(outcome.time)
    if ways != 1 or bool(outcome.time) != bool(outcome.event):
        raise InputError("Give one of --ratings, --labels, or --time with --event.")
    if ratings is not None:
        return deck_ratings(deck, ratings, sheet)
    study = deck._study
    names, usable = [measure.name for measure in study.layout.measures], ~np.isnan(study.z).all(axis=1)
    if outcome.time:
        for name in (outcome.time, outcome.event, outcome.start):
            refuse_measure(name or "", names)
        table = read_table(study.rows.describing or {"id": study.rows.ids}, name=deck.summary["table"])
        return survival_labels(
            read_outcome(replace(table, decimal=study.rows.decimal), outcome), study.rows.ids, usable, seed=seed
        )
    table = read_table(labels, sheet=sheet, name="The labels table")
    return read_labels(table, study.layout.join.ids, study.rows.ids, names, usable, study.worth, seed=seed)


def _fill_tables(study: Study, placed: Placement) -> dict[str, pd.DataFrame]:
    names = [measure.name for measure in study.layout.measures]
    tables = {"fills": placed.fills, "fill_uncertainty": placed.fill_uncertainty}
    return {
        name: beside({"id": study.rows.ids}, dict(zip(names, values.T, strict=True))) for name, values in tables.items()
    }


def _nearest(scores: pd.DataFrame) -> pd.DataFrame:
    """Each scored row's nearest others on the map."""
    scored = scores[scores["score"].notna()]
    points, ids = scored[["map_1", "map_2", "map_3"]].to_numpy(), scored["id"].to_numpy()
    # A little fixed noise parts equal rows, which would make the search slow and list a row as its own peer.
    points = points + np.random.default_rng(0).normal(0, 1e-9, points.shape)
    near = KDTree(points).query(points, NEAREST + 1)[1][:, 1:]
    return pd.DataFrame({"id": ids} | {f"nearest_{at}": ids[rows] for at, rows in enumerate(near.T, 1)})


def _findings(
    summary: dict[str, Any], tables: dict[str, pd.DataFrame], evidence: Evidence, has_skill: bool
) -> tuple[str, ...]:
    scored, validation, groups = tables["scores"]["score"].dropna(), summary["validation"], tables["group_weights"]
    noun, having = _SOURCES[evidence.kind]
    unit = "cards" if "card" in tables["validation"] else "rows"
    digits = max(0, 1 - int(np.floor(np.log10(np.ptp(evidence.scale)))))
    findings = [
        f"{len(scored):,} of {count(summary['rows']['total'], 'row')} got a score from "
        f"{count(len(evidence.cards), noun)}{having}. The middle half lie between "
        f"{scored.quantile(0.25):,.{digits}f} and {scored.quantile(0.75):,.{digits}f}.",
    ]
    if has_skill:
        leading = (f"{line.group} ({line.weight:.0%})" for line in groups.head(3).itertuples())
        findings += [
            f"Held-out {unit} are predicted to within {validation['error']:,.{digits}f} on average, "
            f"with a rank correlation of {validation['spearman']:.2f}.",
            f"What counts most: {listing(leading, quote=False)}.",
        ]
    if "raters" in tables and tables["raters"]["spearman"].notna().any():
        findings.append(
            f"The {evidence.about['raters']} raters agree with a mean rank correlation of "
            f"{tables['raters']['spearman'].mean():.2f}, "
            f"and dispute {count(len(tables['disputed_cards']), 'card')}."
        )
    width = (tables["scores"]["rank_high"] - tables["scores"]["rank_low"]).median()
    return (
        *findings,
        f"Ranks are uncertain: a typical row's 90% interval spans {width:,.0f} of the {len(scored):,} places.",
    )


def organize(
    deck: Deck,
    ratings: Source | Sequence[Source] | None = None,
    *,
    labels: Source | None = None,
    time: str | None = None,
    event: str | None = None,
    event_value: Any = None,
    censored_value: Any = None,
    start: str | None = None,
    date_order: str | None = None,
    method: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    sheet: str | None = None,
    quiet: bool = False,
) -> Atlas:
    """Give every row of a deck's table a score, a rank and a place on a map.

    Args:
        deck: From `make_cards`, `more_cards` or `load`.
        ratings: A frame or file of `card`, `rating` and perhaps `rater`; a list of them; or a mapping from
            card to rating. Ratings are numbers or classes. Further columns of numbers get a score each.
        labels: In place of ratings: a frame or file of the id column and one more, for some of the rows.
        time: In place of ratings: a column of follow-up times that the deck was told to `drop`.
        event: With `time`: the dropped column of events. The score is then restricted mean survival.
        event_value: As for `explain`.
        censored_value: As for `explain`.
        start: As for `explain`.
        date_order: As for `explain`.
        method: "auto", or "paper" for the paper's own fill and the nets' own score.
        seed: The same seed gives the same tables.
        jobs: The most threads to use. By default, one for each core.
        device: "cpu" or "cuda".
        scheduler: The address of a Dask scheduler, which then runs the nets.
        sheet: The sheet to read from a workbook.
        quiet: Whether to hide the progress bars.

    Raises:
        InputError: If the input can't be used. The message says why.
    """
    require_choice("--method", method, ("auto", "paper"))
    require_whole("--seed", seed, 0, MAX_SEED)
    deck, runtime, is_paper = as_deck(deck), Runtime(jobs, device, quiet, scheduler), method == "paper"
    outcome = OutcomeColumns(time or "", event or "", event_value, censored_value, start, date_order)
    study, evidence = deck._study, _evidence(deck, ratings, labels, outcome, sheet, seed)
    setting = make_setting(study, seed=seed)
    learned = learn(deck, evidence, setting, is_paper=is_paper, seed=seed, runtime=runtime)
    mapper = learned.mapper
    with runtime.stage("diagnostics"):
        core = mapper.place(study.z[study.core], runtime)
        checks, figures = check_atlas(study, learned, core, seed=seed, device=device)
        regions = find_regions(core.coordinates, core.score, seed=seed)
    with runtime.stage("place"):
        placed = mapper.place(study.z, runtime)
        tables = score_tables(study, study.rows, mapper, regions, placed) | _fill_tables(study, placed)
        tables["nearest"] = _nearest(tables["scores"])
        del placed
    with runtime.stage("regions"):
        tables |= region_tables(study, regions, tables["scores"], runtime)
    tables |= checks | evidence.tables | {"validation": learned.validation}
    tables |= weight_tables(mapper.scorer.judgement, study.layout.measures, setting.population)
    validation, doubts = skill(learned.validation)
    summary = deck.summary | run_summary("organize", {"method": method, "seed": seed, "device": device}, runtime)
    summary |= {
        "cards": deck.summary["settings"],
        "evidence": {"kind": evidence.kind, "scale": list(evidence.scale)} | evidence.about,
    }
    summary |= {"validation": validation, "diagnostics": figures}
    notices = [*doubts, *evidence.notices, *map_notices(figures), *flag_notices(tables["scores"]), *study.notices]
    findings = _findings(summary, tables, evidence, not doubts)
    return Atlas(findings, by_urgency(notices), summary, deck.tables | tables, deck, mapper, regions)
