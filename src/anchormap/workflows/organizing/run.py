"""The organize workflow: a deck and its ratings, to scores, ranks and a map."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_table, read_tables
from anchormap.messages import InputError, count, listing
from anchormap.options import takes
from anchormap.ratings.cards import centroids
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import weight_tables
from anchormap.ratings.labels import read_labels, refuse_measure, survival_labels
from anchormap.ratings.reading import read_ratings
from anchormap.runtime import Runtime
from anchormap.settings import Reading, Source
from anchormap.survival.reading import read_outcome
from anchormap.workflows.organizing.atlas import Atlas, flag_notices, score_tables
from anchormap.workflows.organizing.deck import Deck, PreparedTable
from anchormap.workflows.organizing.diagnostics import check_atlas, map_notices, skill
from anchormap.workflows.organizing.fitted_map import Placement
from anchormap.workflows.organizing.learning import learn, make_population
from anchormap.workflows.organizing.regions import find_regions, region_tables
from anchormap.workflows.organizing.settings import Expert, OrganizeSettings
from anchormap.workflows.result import beside, run_summary

NEAREST = 5
PERCENTILE = "{} (percentile)"
"""The heading under which a workbook shows a group beside the ratings."""
_SOURCES = {"ratings": ("rated card", ""), "labels": ("row", " with a label"), "survival": ("row", " with follow-up")}


def as_deck(deck: Any) -> Deck:
    if not isinstance(deck, Deck | Atlas):
        raise InputError(f"This needs a deck of cards, as `cards` makes it, and got: {type(deck).__name__}.")
    return deck.deck if isinstance(deck, Atlas) else deck


def deck_ratings(deck: Deck, ratings: Source, reading: Reading) -> Evidence:
    """Ratings as files or frames, or as a mapping from card to rating."""
    if isinstance(ratings, pd.Series) or (isinstance(ratings, Mapping) and "card" not in ratings):
        ratings = pd.DataFrame(list(ratings.items()), columns=["card", "rating"])
    shown = [*deck.cards.columns, *map(PERCENTILE.format, deck.tables[Tables.CARD_GROUPS]["group"].unique())]
    worth = centroids(deck.prepared.worth[:, None], deck.card_list)[:, 0]
    return read_ratings(read_tables(ratings, reading, name="The ratings table"), deck.card_list, worth, shown)


def _evidence(deck: Deck, outcome: Expert) -> Evidence:
    ratings, labels, seed = outcome.ratings, outcome.labels, outcome.seed
    ways = (ratings is not None) + (labels is not None) + bool(outcome.time)
    if ways != 1 or bool(outcome.time) != bool(outcome.event):
        raise InputError("Give one of --ratings, --labels, or --time with --event.")
    if ratings is not None:
        return deck_ratings(deck, ratings, outcome)
    study = deck.prepared
    names, usable = [measure.name for measure in study.layout.measures], ~np.isnan(study.z).all(axis=1)
    if outcome.time:
        for name in (outcome.time, outcome.event, outcome.start):
            refuse_measure(name or "", names)
        table = read_table(study.rows.describing or {"id": study.rows.ids}, name=deck.summary["table"])
        return survival_labels(
            read_outcome(replace(table, decimal=study.rows.decimal), outcome), study.rows.ids, usable, seed=seed
        )
    table = read_table(labels, outcome, name="The labels table")
    return read_labels(table, study.layout.join.ids, study.rows.ids, names, usable, study.worth, seed=seed)


def _fill_tables(study: PreparedTable, placed: Placement) -> dict[str, pd.DataFrame]:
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
    scored, validation, groups = (
        tables[Tables.SCORES]["score"].dropna(),
        summary["validation"],
        tables[Tables.GROUP_WEIGHTS],
    )
    noun, having = _SOURCES[evidence.kind]
    unit = "cards" if "card" in tables[Tables.VALIDATION] else "rows"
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
    if Tables.RATERS in tables and tables[Tables.RATERS]["spearman"].notna().any():
        findings.append(
            f"The {evidence.about['raters']} raters agree with a mean rank correlation of "
            f"{tables['raters']['spearman'].mean():.2f}, "
            f"and dispute {count(len(tables['disputed_cards']), 'card')}."
        )
    width = (tables[Tables.SCORES]["rank_high"] - tables[Tables.SCORES]["rank_low"]).median()
    return (
        *findings,
        f"Ranks are uncertain: a typical row's 90% interval spans {width:,.0f} of the {len(scored):,} places.",
    )


@takes(OrganizeSettings)
def organize(settings: OrganizeSettings) -> Atlas:
    """Give every row of a deck's table a score, a rank and a place on a map."""
    method, seed, device = settings.method, settings.seed, settings.device
    deck, runtime, is_paper = as_deck(settings.deck), Runtime.of(settings), method == "paper"
    study, evidence = deck.prepared, _evidence(deck, settings)
    setting = make_population(study, seed=seed)
    learned = learn(deck, evidence, setting, is_paper=is_paper, seed=seed, runtime=runtime)
    mapper = learned.mapper
    with runtime.stage("diagnostics"):
        core = mapper.place(study.z[study.core], runtime)
        checks, figures = check_atlas(study, learned, core, seed=seed, device=device)
        regions = find_regions(core.coordinates, core.score, seed=seed)
    with runtime.stage("place"):
        placed = mapper.place(study.z, runtime)
        tables = score_tables(study, study.rows, mapper, regions, placed) | _fill_tables(study, placed)
        tables[Tables.NEAREST] = _nearest(tables[Tables.SCORES])
        del placed
    with runtime.stage("regions"):
        tables |= region_tables(study, regions, tables[Tables.SCORES], runtime)
    tables |= checks | evidence.tables | {"validation": learned.validation}
    tables |= weight_tables(mapper.scorer.judgement, study.layout.measures, setting.population)
    validation, doubts = skill(learned.validation)
    summary = deck.summary | run_summary("organize", {"method": method, "seed": seed, "device": device}, runtime)
    summary |= {
        "cards": deck.summary["settings"],
        "evidence": {"kind": evidence.kind, "scale": list(evidence.scale)} | evidence.about,
    }
    summary |= {"validation": validation, "diagnostics": figures}
    notices = [*doubts, *evidence.notices, *map_notices(figures), *flag_notices(tables[Tables.SCORES]), *study.notices]
    findings = _findings(summary, tables, evidence, not doubts)
    return Atlas(findings, tuple(notices), summary, deck.tables | tables, deck, mapper, regions)
