"""The organize workflow: a deck and its ratings, to scores, ranks and perhaps a map."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.options import Json, several, takes
from anchormap.ratings.bands import band_rules
from anchormap.ratings.baselines import stated_table
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.field import make_field
from anchormap.ratings.judgement import weight_tables
from anchormap.ratings.linear import learn_linear
from anchormap.ratings.method import Learned, score_rows
from anchormap.ratings.panel import rater_tables
from anchormap.ratings.paper import learn_paper
from anchormap.ratings.population import Population, make_population
from anchormap.ratings.raters import RATER_TABLES
from anchormap.ratings.skill import held_out_skill
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.expert import as_deck, read_evidence
from anchormap.workflows.organizing.mapping import draw_map, place, region_tables
from anchormap.workflows.organizing.scores import part_tables, reordered, score_table
from anchormap.workflows.organizing.settings import OrganizeSettings
from anchormap.workflows.organizing.summary import AtlasSummary
from anchormap.workflows.organizing.wording.cautions import (
    NO_DESCRIPTORS,
    flag_notices,
    map_notices,
    no_signal,
    sampling_notices,
)
from anchormap.workflows.organizing.wording.findings import atlas_findings, band_findings
from anchormap.workflows.result import run_summary

METHODS = {"auto": learn_linear, "paper": learn_paper}


def _judgement_tables(population: Population, evidence: Evidence, learned: Learned) -> dict[str, pd.DataFrame]:
    judgement, judged = learned.method.linear.judgement, learned.judged
    tables = weight_tables(judgement, population.measures, population.filled)
    tables |= evidence.tables | learned.tables | rater_tables(population, learned.panel.raters)
    if evidence.stated is not None:
        tables[Tables.STATED_WEIGHTS] = stated_table(population.measures, evidence.stated, judgement)
    unit = "card" if all(card.round for card in judged.cards) else "id"
    lines = {unit: np.array([card.name for card in judged.cards], object), "rating": judged.values[:, 0]}
    return tables | {Tables.VALIDATION: pd.DataFrame(lines | {"predicted": learned.predicted})}


@takes(OrganizeSettings)
def organize(settings: OrganizeSettings) -> Atlas:
    """Give every row of a deck's table a score, a rank and a place on a map."""
    deck, runtime = as_deck(settings.deck), Runtime.of(settings)
    prepared, population = deck.prepared, make_population(deck.prepared, settings.seed)
    evidence = read_evidence(deck, population, settings)
    required = several(settings.require_group)
    rules = band_rules(settings.bands, settings.min_groups, required, prepared.rows.values, population.measures)
    learned = METHODS[settings.method](population, evidence, deck.card_list, runtime)
    method, tables = learned.method, {name: own for name, own in deck.tables.items() if name not in RATER_TABLES}
    with runtime.stage("scores"):
        scored = score_rows(method, prepared.z, prepared.rows.noise, runtime)
        field = make_field(prepared, method, rules, scored.score)
        tables |= part_tables(prepared, method, scored) | _judgement_tables(population, evidence, learned)
    fitted_map, diagnostics = None, None
    if settings.map:
        core = scored.score[prepared.core]
        fitted_map, checks, diagnostics = draw_map(population, learned, core, evidence.descriptors, runtime)
        tables |= checks
    with runtime.stage("place"):
        scores = score_table(field, prepared.rows, scored, evidence.classes, place(fitted_map, method, scored, runtime))
        tables |= {Tables.SCORES: scores, Tables.REORDERED: reordered(prepared)}
        del scored
    if fitted_map:
        with runtime.stage("regions"):
            tables |= region_tables(prepared, fitted_map.regions, scores, runtime)
    validation, has_skill = held_out_skill(learned.judged, learned.predicted)
    recorded: dict[str, Json] = {name: getattr(settings, name) for name in ("method", "map", "seed", "device")}
    summary: AtlasSummary = {
        **deck.summary,
        **run_summary("organize", recorded, runtime),
        "cards": deck.summary["settings"],
        "bands": {**asdict(rules), "required": list(rules.required), "cuts": field.cuts.tolist()},
        "evidence": {"kind": evidence.kind, "scale": list(evidence.scale), **evidence.about},
        "validation": validation,
    }
    if diagnostics:
        summary["diagnostics"] = diagnostics
    if learned.row_accuracy:
        summary["row_accuracy"] = learned.row_accuracy
    if learned.panel.raters:
        summary["evidence"]["raters_disagree"] = learned.panel.is_divided
    is_sound = has_skill or not evidence.cards
    notices = (
        *([] if is_sound else [no_signal(summary, tables[Tables.VALIDATION], deck.card_list)]),
        *evidence.notices,
        *(map_notices(diagnostics) if diagnostics else [NO_DESCRIPTORS] if evidence.descriptors else []),
        *flag_notices(scores),
        *sampling_notices(population.measures),
        *prepared.notices,
    )
    findings = atlas_findings(summary, tables, evidence, has_skill) + (band_findings(scores, rules) if is_sound else ())
    return Atlas(
        findings, notices, summary, tables, deck.storing(evidence.answers), method, rules, evidence.classes, fitted_map
    )
