"""The organize workflow: a deck and what the expert says of it, to scores, ranks, bands and perhaps a map."""

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import WITHHOLDS
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError
from anchormap.options import Json, several, takes
from anchormap.organizing.asking.dealing import exact_table, without_cards
from anchormap.organizing.asking.expert import as_deck, read_evidence
from anchormap.organizing.asking.raters import RATER_TABLES
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.cautions import atlas_notices, no_signal
from anchormap.organizing.deck import AtlasSummary, Deck
from anchormap.organizing.findings import atlas_findings
from anchormap.organizing.mapping import draw_map, look_alikes, place
from anchormap.organizing.paper.method import learn_paper
from anchormap.organizing.regions import region_tables
from anchormap.organizing.scoring.bands import MOST_WEIGHT, BandRules, required_groups
from anchormap.organizing.scoring.declared import declared_scale, learn_declared
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.field import Field, fit_field
from anchormap.organizing.scoring.linear import learn_linear
from anchormap.organizing.scoring.method import Learned
from anchormap.organizing.scoring.population import make_population
from anchormap.organizing.scoring.scores import part_tables, reordered, score_table, sensitivity_tables
from anchormap.organizing.scoring.skill import Skill, judged_skill
from anchormap.organizing.scoring.table import PreparedTable
from anchormap.organizing.settings import Banding, OrganizeSettings
from anchormap.results import Result, run_summary
from anchormap.runtime import Runtime

METHODS = {"auto": learn_linear, "paper": learn_paper}


def _band_rules(settings: Banding, prepared: PreparedTable) -> BandRules:
    measures, cuts = prepared.layout.measures, settings.fixed_cuts
    required = required_groups(several(settings.require_group), measures)
    is_default = settings.min_groups is None and settings.min_measures is None and not required
    rules = BandRules(
        len(cuts) + 1 if cuts else settings.bands,
        settings.min_groups or 1,
        required,
        settings.min_measures or 1,
        cuts,
        are_fixed=bool(cuts),
        leaves_out_guesses=is_default,
        least_weight=MOST_WEIGHT * is_default,
        ranks_unrated=False,
    )
    rules.require_rows(prepared.rows.values, measures)
    return rules


def _require_cuts_in_reach(field: Field) -> None:
    low, high = np.nanmin(field.scores), np.nanmax(field.scores)
    if field.rules.are_fixed and not ((field.cuts > low) & (field.cuts <= high)).any():
        raise InputError(
            f"No cut of --cuts lies among the scores, which run from {low:.3g} to {high:.3g}. Give cuts on that scale."
        )


def _validation_table(learned: Learned) -> pd.DataFrame:
    judged = learned.judged
    unit = "card" if all(card.round for card in judged.cards) else "id"
    lines = {unit: np.array([card.name for card in judged.cards], object), "rating": judged.values[:, 0]}
    return pd.DataFrame(lines | {"predicted": learned.predicted})


def _summary(
    deck: Deck,
    settings: OrganizeSettings,
    evidence: Evidence,
    learned: Learned,
    skill: Skill,
    field: Field,
    runtime: Runtime,
) -> AtlasSummary:
    recorded: dict[str, Json] = {
        name: getattr(settings, name) for name in ("method", "map", "seed", "device", "effort", "scale", "mean")
    }
    rules = vars(field.rules) | {
        "required": [",".join(names) for names in field.rules.any_of],
        "cuts": field.cuts.tolist(),
    }
    summary: AtlasSummary = {
        **deck.summary,
        **run_summary("organize", recorded | {"gaps": learned.method.gap_treatment}, runtime),
        "cards": deck.summary["settings"],
        "bands": rules,
        "evidence": {"kind": evidence.kind, "scale": list(evidence.scale), **evidence.about},
        "validation": skill,
    }
    if learned.row_accuracy:
        summary["row_accuracy"] = learned.row_accuracy
    if learned.raters_disagree is not None:
        summary["evidence"]["raters_disagree"] = learned.raters_disagree
    return summary


def _start(settings: OrganizeSettings, runtime: Runtime) -> tuple[Deck, OrganizeSettings]:
    """The deck that was given or, of a table, one without cards; and the options that are left for the rest."""
    if not isinstance(settings.deck, Result):
        return without_cards(settings, runtime)
    deck = as_deck(settings.deck)
    if flags := settings.table_flags:
        raise InputError(
            f"A deck's table has been read already. Leave out {', '.join(flags)}, or start again from the table."
        )
    if settings.method == "paper" and not deck.card_list:
        raise InputError("--method paper needs cards, and this result has none. Make some with `cards`.")
    return deck, settings


@takes(OrganizeSettings)
def organize(settings: OrganizeSettings) -> Atlas:
    """Give every row of a table, or of a deck's table, a score, a rank, a band and a place on a map."""
    runtime = Runtime.of(settings, settings.work)
    deck, settings = _start(settings, runtime)
    prepared, population = deck.prepared, make_population(deck.prepared, settings.seed)
    evidence, rules = read_evidence(deck, population, settings), _band_rules(settings, prepared)
    if evidence.is_exact and (prepared := exact_table(prepared, settings.seed)) is not deck.prepared:
        population = make_population(prepared, settings.seed)
    gaps = settings.gaps or ("reweight" if evidence.is_exact else "fill")
    scale = declared_scale(population.measures, evidence, settings.scale, settings.mean)
    if scale and settings.method != "paper":
        learned = learn_declared(population, evidence, gaps, scale, settings.mean)
    else:
        learned = METHODS[settings.method](population, evidence, deck.card_list, gaps, runtime)
    method, tables = learned.method, {name: own for name, own in deck.tables.items() if name not in RATER_TABLES}
    skill, is_clear = judged_skill(learned)
    has_signal = evidence.is_exact or is_clear
    is_sound = has_signal and not any(each.urgency == WITHHOLDS for each in evidence.notices)
    with runtime.stage("scores"):
        scored = method.score(prepared.rows, runtime, prepared.reported)
        field, standing = fit_field(prepared, method, rules, scored)
        _require_cuts_in_reach(field)
        tables |= part_tables(prepared, method, scored) | evidence.tables | learned.tables
        tables[Tables.VALIDATION] = _validation_table(learned)
        if learned.alternatives and is_sound:
            tables |= sensitivity_tables(field, learned.alternatives(scored, field.is_rated, runtime))
    notices = [] if has_signal else [no_signal(evidence.kind, skill, tables, len(prepared.core), deck.card_list)]
    notices += [*evidence.notices, *learned.notices]
    drawn, fitted_map = None, None
    if settings.map:
        drawn = draw_map(population, learned, scored, evidence.descriptors, runtime)
        fitted_map, tables, notices = drawn.fitted, tables | drawn.tables, notices + drawn.notices
    with runtime.stage("place"):
        on_map = place(fitted_map, method, scored, runtime)
        scores = score_table(
            field, prepared.rows, prepared.rows, scored, standing, evidence.classes, learned.descriptors, on_map
        )
        tables |= {Tables.SCORES: scores, Tables.REORDERED: reordered(prepared)}
        if on_map:
            tables |= region_tables(population, method, scored, on_map)
            tables[Tables.NEAREST] = look_alikes(population, scored, on_map)
    notices += atlas_notices(scores, evidence, method, prepared)
    findings = atlas_findings(evidence, learned, skill, tables, field, is_sound=is_sound)
    summary = _summary(deck, settings, evidence, learned, skill, field, runtime)
    if drawn:
        summary["diagnostics"] = drawn.figures
    deck, classes = deck.storing(evidence.answers, evidence.chosen), evidence.classes
    return Atlas(
        findings, tuple(notices), summary, tables, deck, method, field.rules, classes, fitted_map, learned.descriptors
    )
