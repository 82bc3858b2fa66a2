"""The organize workflow: a deck and its ratings, to scores, ranks and a map."""

from dataclasses import asdict

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.forks import beside
from anchormap.options import takes
from anchormap.ratings.bands import band_rules
from anchormap.ratings.baselines import baseline_table, row_accuracy, stated_table
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import weight_tables
from anchormap.ratings.panel import rater_tables
from anchormap.ratings.raters import RATER_TABLES
from anchormap.ratings.reading import LEAST_RATED
from anchormap.ratings.scorer import Population
from anchormap.ratings.skill import Skill, skill, survival_skill
from anchormap.ratings.vetoes import veto_table
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.diagnostics import check_atlas
from anchormap.workflows.organizing.expert import as_deck, read_evidence
from anchormap.workflows.organizing.field import make_field
from anchormap.workflows.organizing.learning import Learned, learn
from anchormap.workflows.organizing.regions import find_regions, region_tables
from anchormap.workflows.organizing.scores import fill_tables, nearest_rows, score_tables
from anchormap.workflows.organizing.settings import OrganizeSettings
from anchormap.workflows.organizing.summary import AtlasSummary
from anchormap.workflows.organizing.wording import (
    atlas_findings,
    band_findings,
    flag_notices,
    map_notices,
    no_signal,
    sampling_notices,
)
from anchormap.workflows.result import run_summary


def _held_out_skill(evidence: Evidence, validation: pd.DataFrame) -> tuple[Skill, bool]:
    rating, predicted = validation.dropna()[["rating", "predicted"]].to_numpy(float).T
    if evidence.outcome is None or evidence.outcome.is_plain:
        return skill(rating, predicted)
    return (
        survival_skill(evidence.outcome, predicted) if evidence.relabel else skill(rating, predicted, evidence.weights)
    )


def _judgement_tables(
    deck: Deck, population: Population, evidence: Evidence, learned: Learned, seed: int
) -> dict[str, pd.DataFrame]:
    judgement, measures = learned.fitted.scorer.judgement, population.measures
    tables = weight_tables(judgement, measures, population.filled)
    tables |= rater_tables(population, learned.panel.raters, deck.prepared.rows.ids)
    if evidence.stated is not None:
        tables[Tables.STATED_WEIGHTS] = stated_table(population, evidence.stated, judgement)
    if learned.fitted.paper:
        return tables
    if judgement.vetoes:
        typical = learned.fitted.scorer.assess(population.z[:1]).base
        tables[Tables.VETOES] = veto_table(judgement.vetoes, measures, population.z, typical)
    # Labels that came from a model would flatter whichever score is most like that model.
    if (predicted := learned.validation["predicted"]).count() >= LEAST_RATED and not evidence.relabel:
        tables[Tables.BASELINES] = baseline_table(population, evidence, predicted.to_numpy(), seed=seed)
    return tables


@takes(OrganizeSettings)
def organize(settings: OrganizeSettings) -> Atlas:
    """Give every row of a deck's table a score, a rank and a place on a map."""
    deck, runtime, seed = as_deck(settings.deck), Runtime.of(settings), settings.seed
    prepared, evidence = deck.prepared, read_evidence(deck, settings)
    rules = band_rules(
        settings.bands, settings.min_groups, settings.required, prepared.rows.values, prepared.layout.measures
    )
    population = prepared.population(seed=seed)
    learned = learn(deck, evidence, population, settings, runtime)
    fitted = learned.fitted
    with runtime.stage("place"):
        placed = fitted.place(prepared.z, runtime, prepared.rows.noise)
        core = placed.coordinates[prepared.core], placed.score[prepared.core]
        checked = beside(lambda: check_atlas(prepared, learned, *core, seed=seed))
        regions = find_regions(*core, seed=seed)
        field = make_field(prepared, fitted, rules, placed.score)
        tables = score_tables(prepared, prepared.rows, field, regions, placed) | fill_tables(prepared, placed)
        scores = tables[Tables.SCORES]
        tables[Tables.NEAREST] = nearest_rows(scores)
        del placed
    with runtime.stage("regions"):
        tables |= region_tables(prepared, regions, scores, runtime)
    with runtime.stage("diagnostics"):
        checks, diagnostics = checked()
    tables |= checks | evidence.tables | {Tables.VALIDATION: learned.validation}
    tables |= _judgement_tables(deck, population, evidence, learned, seed)
    validation, has_skill = _held_out_skill(evidence, learned.validation)
    summary: AtlasSummary = {
        **deck.summary,
        **run_summary("organize", {"method": settings.method, "seed": seed, "device": settings.device}, runtime),
        "cards": deck.summary["settings"],
        "bands": {**asdict(rules), "required": list(rules.required), "cuts": field.cuts.tolist()},
        "evidence": {"kind": evidence.kind, "scale": list(evidence.scale), **evidence.about},
        "validation": validation,
        "diagnostics": diagnostics,
    }
    if evidence.cards and not fitted.paper:
        summary["row_accuracy"] = row_accuracy(population, fitted.scorer, seed=seed)
    if learned.panel.raters:
        summary["evidence"]["raters_disagree"] = learned.panel.is_divided
    notices = [] if has_skill or not evidence.cards else [no_signal(summary, tables[Tables.VALIDATION], deck.card_list)]
    notices += [
        *evidence.notices,
        *map_notices(diagnostics),
        *flag_notices(scores),
        *sampling_notices(prepared.layout.measures),
        *prepared.notices,
    ]
    findings = atlas_findings(summary, tables, evidence, has_skill)
    findings += band_findings(scores, rules) if has_skill or not evidence.cards else ()
    of_deck = {name: table for name, table in deck.tables.items() if name not in RATER_TABLES}
    return Atlas(
        findings, tuple(notices), summary, of_deck | tables, deck.storing(evidence.answers), fitted, regions, rules
    )
