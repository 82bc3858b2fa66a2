"""The organize workflow: a deck and what the expert says of it, to scores, ranks, bands and perhaps a map."""

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import WITHHOLDS
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError
from anchormap.options import Json, several, takes
from anchormap.organizing.asking.dealing import exact_table
from anchormap.organizing.asking.expert import as_deck, read_evidence
from anchormap.organizing.asking.raters import RATER_TABLES
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.cautions import atlas_notices, no_signal
from anchormap.organizing.deck import AtlasSummary, Deck
from anchormap.organizing.findings import atlas_findings
from anchormap.organizing.mapping import draw_map, place, region_tables
from anchormap.organizing.paper.method import learn_paper
from anchormap.organizing.scoring.bands import BandRules, required_groups
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.field import Field, fit_field
from anchormap.organizing.scoring.linear import learn_linear
from anchormap.organizing.scoring.method import Learned, score_rows
from anchormap.organizing.scoring.panel import rater_tables, stated_table, weight_tables
from anchormap.organizing.scoring.population import Population, make_population
from anchormap.organizing.scoring.scores import part_tables, reordered, score_table, sensitivity_tables
from anchormap.organizing.scoring.skill import judged_skill
from anchormap.organizing.scoring.table import PreparedTable
from anchormap.organizing.settings import Banding, OrganizeSettings
from anchormap.results import run_summary
from anchormap.runtime import Runtime

METHODS = {"auto": learn_linear, "paper": learn_paper}


def _band_rules(settings: Banding, prepared: PreparedTable) -> BandRules:
    measures, cuts = prepared.layout.measures, settings.fixed_cuts
    required = required_groups(several(settings.require_group), measures)
    rules = BandRules(
        len(cuts) + 1 if cuts else settings.bands,
        settings.min_groups or 1,
        required,
        settings.min_measures or 1,
        cuts,
        are_fixed=bool(cuts),
        leaves_out_guesses=settings.min_groups is None and settings.min_measures is None and not required,
    )
    rules.require_rows(prepared.rows.values, measures)
    return rules


def _require_cuts_in_reach(field: Field) -> None:
    low, high = field.ordered[[0, -1]]
    if field.rules.are_fixed and not ((field.cuts > low) & (field.cuts <= high)).any():
        raise InputError(
            f"No cut of --cuts lies among the scores, which run from {low:.3g} to {high:.3g}. Give cuts on that scale."
        )


def _judgement_tables(population: Population, evidence: Evidence, learned: Learned) -> dict[str, pd.DataFrame]:
    judgement, judged = learned.method.linear.judgement, learned.judged
    tables = weight_tables(judgement, population.measures, population.filled)
    tables |= evidence.tables | learned.tables | rater_tables(population, learned.panel.raters)
    if evidence.stated is not None:
        tables[Tables.STATED_WEIGHTS] = stated_table(population.measures, evidence.stated, judgement)
    unit = "card" if all(card.round for card in judged.cards) else "id"
    lines = {unit: np.array([card.name for card in judged.cards], object), "rating": judged.values[:, 0]}
    return tables | {Tables.VALIDATION: pd.DataFrame(lines | {"predicted": learned.predicted})}


def _summary(
    deck: Deck, settings: OrganizeSettings, evidence: Evidence, learned: Learned, field: Field, runtime: Runtime
) -> AtlasSummary:
    recorded: dict[str, Json] = {
        name: getattr(settings, name) for name in ("method", "map", "seed", "device", "effort")
    }
    rules = vars(field.rules) | {
        "required": [",".join(names) for names in field.rules.any_of],
        "cuts": field.cuts.tolist(),
    }
    summary: AtlasSummary = {
        **deck.summary,
        **run_summary("organize", recorded | {"gaps": learned.method.linear.gaps.name}, runtime),
        "cards": deck.summary["settings"],
        "bands": rules,
        "evidence": {"kind": evidence.kind, "scale": list(evidence.scale), **evidence.about},
        "validation": judged_skill(learned)[0],
    }
    if learned.row_accuracy:
        summary["row_accuracy"] = learned.row_accuracy
    if learned.panel.raters:
        summary["evidence"]["raters_disagree"] = learned.panel.is_divided
    return summary


@takes(OrganizeSettings)
def organize(settings: OrganizeSettings) -> Atlas:
    """Give every row of a deck's table a score, a rank, a band and a place on a map."""
    deck, runtime = as_deck(settings.deck), Runtime.of(settings, settings.work)
    prepared, population = deck.prepared, make_population(deck.prepared, settings.seed)
    evidence, rules = read_evidence(deck, population, settings), _band_rules(settings, prepared)
    if evidence.is_exact and (prepared := exact_table(prepared, settings.seed)) is not deck.prepared:
        population = make_population(prepared, settings.seed)
    gaps = settings.gaps or ("reweight" if evidence.is_exact else "fill")
    learned = METHODS[settings.method](population, evidence, deck.card_list, gaps, runtime)
    method, tables = learned.method, {name: own for name, own in deck.tables.items() if name not in RATER_TABLES}
    has_signal = evidence.is_exact or judged_skill(learned)[1]
    is_sound = has_signal and not any(each.urgency == WITHHOLDS for each in evidence.notices)
    with runtime.stage("scores"):
        scored = score_rows(method, prepared.rows, runtime, prepared.reported)
        field, standing = fit_field(prepared, method, rules, scored)
        _require_cuts_in_reach(field)
        tables |= part_tables(prepared, method, scored) | _judgement_tables(population, evidence, learned)
        if method.has_own_intervals and is_sound:
            tables |= sensitivity_tables(population, field, scored, runtime)
    summary, fitted_map = _summary(deck, settings, evidence, learned, field, runtime), None
    if settings.map:
        fitted_map, checks, summary["diagnostics"] = draw_map(
            population, learned, scored, evidence.descriptors, runtime
        )
        tables |= checks
    with runtime.stage("place"):
        on_map = place(fitted_map, method, scored, runtime)
        scores = score_table(
            field, prepared.rows, prepared.rows, scored, standing, evidence.classes, learned.descriptors, on_map
        )
        tables |= {Tables.SCORES: scores, Tables.REORDERED: reordered(prepared)}
        if on_map:
            tables |= region_tables(population, method, scored, on_map, runtime)
    notices = [] if has_signal else [no_signal(summary, tables, deck.card_list)]
    notices += atlas_notices(summary, scores, evidence, method, prepared)
    findings = atlas_findings(summary, tables, evidence, field, is_sound=is_sound)
    deck = deck.storing(evidence.answers, evidence.chosen)
    return Atlas(
        findings,
        tuple(notices),
        summary,
        tables,
        deck,
        method,
        field.rules,
        evidence.classes,
        fitted_map,
        learned.descriptors,
    )
