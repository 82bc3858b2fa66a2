"""What is said of the formula beside the net, and of a treatment."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.choice import choice_method, choice_sentence
from anchormap.explaining.findings import Place, Sentences, Told, model_name, print_share, the_event
from anchormap.explaining.formula.selection import MOST_FEATURES
from anchormap.explaining.summary import Comparison, ExplainSummary, noun_of
from anchormap.messages import Notice, count, listing, plural
from anchormap.pages.printing import print_moment, print_ratio
from anchormap.results import Line
from anchormap.survival.estimates import LEVEL, Z
from anchormap.tables.printing import print_numbers

TERMS_SAID = 2


def left_out(*, screened: bool, has_kinds: bool, has_model: bool) -> list[Notice]:
    said = {
        f"Splines and terms use the {MOST_FEATURES} features that a screen of their training rows kept.": screened,
        "Kinds of patient at one risk are left out: they must be found again in other nets, and there are "
        "none.": not has_kinds,
        "The embedding came without predictions, so the formula has no net to be compared with.": not has_model,
    }
    return [Notice(Code.TERMS, sentence) for sentence, holds in said.items() if holds]


def formula_words(comparison: Comparison) -> str:
    terms = count(comparison["formula_terms"], "term")
    if "formula_coefficients" in comparison:
        terms = count(comparison["formula_coefficients"], "coefficient")
    if comparison.get("is_linear"):
        return f"a linear Cox model of {terms}"
    return f"a Cox model of {terms}" + " whose effects change with time" * bool(comparison.get("periods"))


def ladder_finding(summary: ExplainSummary, models: pd.DataFrame) -> str:
    comparison, lines, ours = summary["comparison"], models.set_index("model"), model_name("net", summary)
    formula = lines.loc["formula"]
    if comparison["use"] == "none":
        return "No model is recommended: the concordance on unseen rows is not clearly better than chance."
    if "net" not in lines.index:
        return f"Use the formula, {formula_words(comparison)}: the embedding came without predictions."
    if "choice" in summary:
        return choice_sentence(summary["choice"], formula_words(comparison))
    gain = f"{formula['net_gain']:+.3f}, {formula['net_gain_low']:+.3f} to {formula['net_gain_high']:+.3f}"
    theirs = lines.loc["net", "concordance"]
    figures = f"concordance {theirs:.3f} against {formula['concordance']:.3f} (difference {gain})".replace("-", "−")
    if not summary["settings"]["model"]:
        return f"Use the {comparison['use']}. The net has a {figures} for the formula, {formula_words(comparison)}."
    word = (
        "beats"
        if formula["net_gain_low"] > 0
        else "does worse than"
        if formula["net_gain_high"] < 0
        else "is not clearly different from"
        if "head" in summary
        else "adds nothing clear to"
    )
    said = f"{ours.capitalize()} {word} the formula, {formula_words(comparison)}: {figures}."
    otherwise = "" if summary["settings"].get("fold_column") else f", since later commands otherwise answer by {ours}"
    advice = f" For risks, use the formula: give --formula{otherwise}."
    return said + advice * (comparison["use"] == "formula")


def added_findings(summary: ExplainSummary, table: pd.DataFrame) -> Iterator[str]:
    ratio, order = (table[table["measure"] == name].iloc[0] for name in ("likelihood_ratio", "concordance"))
    verb = "add" + "s" * (len(summary["markers"]) == 1)
    p_value = "< 0.001" if ratio["p_value"] < 0.001 else f"= {ratio['p_value']:.2g}"
    gain = f"{order['gain']:+.3f}, {order['gain_low']:+.3f} to {order['gain_high']:+.3f}".replace("-", "−")
    yield (
        f"{listing(summary['markers'])} {verb} {'information' if ratio['p_value'] <= LEVEL else 'nothing clear'} to "
        f"the other features (p {p_value}). On unseen rows the formula's concordance goes from "
        f"{order['without']:.3f} to {order['with']:.3f} ({gain})."
    )


def unconfirmed_in_formula(terms: pd.DataFrame) -> list[str]:
    """A term that was planned, or passed in the training rows alone, is in the formula whatever its verdict."""
    held = terms["description"][(terms["verdict"] != "supported") & terms.get("in_formula", False)]
    names = listing((f"{each[0].lower()}{each[1:-1]}" for each in held), quote=False, most=len(held))
    return [f"Though not confirmed, the formula has {names}."] if len(held) else []


def term_findings(terms: pd.DataFrame) -> list[str]:
    """The clearest of each kind first."""
    supported = terms[terms["verdict"] == "supported"]
    if supported.empty:
        return [" ".join(["No bend, interaction or change with time was confirmed.", *unconfirmed_in_formula(terms)])]
    turn = supported.groupby("kind").cumcount()
    *others, last = supported["description"].iloc[np.argsort(turn.to_numpy(), kind="stable")[:TERMS_SAID]]
    return [*others, f"{last} A term's ratios are from its own test, not from the shrunken formula."]


def ladder_methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> str:
    if "comparison" not in summary:
        return ""
    comparison, terms = summary["comparison"], tables[Tables.TERMS]
    rows = count(comparison["confirming_rows"], "row")
    how = f"were suggested by the training rows and tested on {rows} of the test set, with Holm's adjustment"
    if comparison["is_cross_fitted"]:
        how = f"were tested on all {rows}, with a weighted Bonferroni adjustment for every candidate or, for bends "
        how += "and changes with time, by step-down joint tests"
    planned = int(terms["planned"].sum())
    sentences = [
        f"We fitted a formula, {formula_words(comparison)}, beside a linear Cox model and an additive one with "
        "shrunken linear splines.",
        f"{count(planned, 'term').capitalize()} had been named beforehand, and formed a family of tests of their own."
        * (planned > 0),
        f"Bends, interactions and changes with time {how}." * bool(summary["settings"]["discover"]),
        f"{(terms['verdict'] == 'supported').sum()} of {count(len(terms), 'term')} were supported." * (len(terms) > 0),
        choice_method(summary["choice"]) if "choice" in summary else "",
        "The formula was then fitted to all rows. Its performance is from repeating the whole recipe, with these "
        f"choices, without each of {comparison['folds']} folds." * comparison["is_cross_fitted"],
        "Subgroups of the treatment were tested likewise, for a trend in its effect." * (Tables.TREATMENT in tables),
    ]
    return " ".join(filter(None, sentences))


ARMS_SAID = 3
_CONFOUNDED = "the plain ratio is not the treatment's effect, and an adjusted one only if nothing else told them apart"


def imbalance(treatment: str, features: Sequence[str]) -> list[Notice]:
    message = (
        f"The arm in '{treatment}' can be predicted from {listing(features)}, so these rows don't look randomised. "
        "The treatment's plain figures may show who was chosen for it and not what it does. "
        "So no effect is claimed."
    )
    return [Notice(Code.IMBALANCE, message)] if features else []


def _effect(line: Line) -> str:
    """A ratio that runs off is given by its bound."""
    if line["hazard_ratio"] == 0:
        return f"at most {print_numbers([line['hazard_ratio_high']])[0]} (95% bound)"
    if np.isinf(line["hazard_ratio"]):
        return f"at least {print_numbers([line['hazard_ratio_low']])[0]} (95% bound)"
    return "unknown, for want of events" if np.isnan(line["hazard_ratio"]) else print_ratio(line)


def arm_name(arm: str, summary: ExplainSummary) -> str:
    is_plain = any(map(str.isalpha, arm)) and arm.lower() not in ("yes", "no", "true", "false", "y", "n")
    return arm if is_plain else f"{summary['settings']['treatment']} = {arm}"


def _risks(line: Line, summary: ExplainSummary) -> str:
    """Each arm's observed risk, and the plain hazard ratio."""
    arm, control = (arm_name(line[name], summary) for name in ("arm", "against"))
    ratio = f"the hazard ratio is {_effect(line)}, in {count(line['rows'], noun_of(summary))}"
    is_unclear = line["verdict"] == "no_signal"
    whole = f"For {arm} against {control}, {'no difference is clear over all the follow-up: ' * is_unclear}{ratio}"
    if np.isnan(line.get("risk", np.nan) + line.get("control_risk", np.nan)):
        return whole
    by = print_moment(summary["horizons"][0], summary)
    own, other = (print_share(line, name) for name in ("risk", "control_risk"))
    risks = f"{arm}, {own} had {the_event(summary)} by {by}, against {other} with {control}"
    # Curves that cross may lie far apart at the horizon, so the test of all the follow-up comes first.
    return f"{whole}; with {risks}" if is_unclear else f"With {risks}: {ratio}"


def _overall(line: Line, summary: ExplainSummary) -> str:
    value, low, high = (100 * line[f"risk_difference{end}"] for end in ("", "_low", "_high"))
    points, interval = (text.replace("-", "−") for text in (f"{value:+.1f}", f" ({low:+.1f} to {high:+.1f})"))
    difference = f" The risks differ by {points} points{interval * (low == low)}." * (value == value)
    adjusted = ""
    if not np.isnan(line.get("adjusted_hazard_ratio", np.nan)):
        adjusted = f" Adjusted for the other features, the ratio is {print_ratio(line, 'adjusted_hazard_ratio')}."
    return f"{_risks(line, summary)}.{difference}{adjusted}"


def _missed(subgroups: pd.DataFrame) -> str:
    """The largest ratio of two subgroups' hazard ratios that lies within its own 95% interval."""
    ratios = subgroups[["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]].to_numpy(float)
    if len(ratios) < 2 or not (np.isfinite(ratios) & (ratios > 0)).all():
        return "a difference of any size could have been missed"
    value, low, high = np.log(ratios).T
    errors = (high - low) / (2 * Z)
    bounds = value[:, None] - value + Z * np.hypot(errors[:, None], errors)
    most = np.exp(bounds[~np.eye(len(value), dtype=bool)].max())
    return f"an unadjusted ratio up to {most:,.1f} times as high in one subgroup as in another could have been missed"


def _modifier(arm: str, feature: str, subgroups: pd.DataFrame, noun: str) -> str:
    if (subgroups["verdict"] != "supported").any():
        return (
            f"For {arm}, it is not confirmed that the effect differs with {feature}, in "
            f"{count(subgroups['rows'].sum(), noun)} with {count(subgroups['events'].sum(), 'event')}; "
            f"{_missed(subgroups)}."
        )
    ordered = subgroups.sort_values("hazard_ratio").dropna(subset="hazard_ratio").to_dict("records")
    ends = " but ".join(f"{_effect(line)} where {line['subgroup']}" for line in (*ordered[:1], *ordered[1:][-1:]))
    harm = ", where it seems to do harm" * any(line["hazard_ratio_low"] > 1 for line in ordered[1:][-1:])
    return f"The effect of {arm} differs with {feature}: {ends}{harm}."


def treatment_findings(summary: ExplainSummary, table: pd.DataFrame) -> Iterator[str]:
    is_all = table["subgroup"] == "all"
    overall = [_overall(line, summary) for line in table[is_all].to_dict("records")]
    if (table["verdict"] == "confounded").any():
        yield from (f"{each} The arms were not alike, so {_CONFOUNDED}." for each in overall)
        return
    yield from overall
    tested = table[~is_all].groupby(["arm", "feature"], sort=False)
    yield from (_modifier(arm_name(str(arm), summary), str(name), own, noun_of(summary)) for (arm, name), own in tested)
    more = summary.get("modifiers_tried", 0) - table["feature"].nunique()
    others = "No other subgroups were tested." if tested.ngroups else "No subgroups were tested."
    if more > 0:
        others = f"{count(more, 'other feature').capitalize()} were looked at, and none was confirmed to change it."
    yield f"{others} The effect is causal only if the arms were randomised."


def treatment_headline(summary: ExplainSummary, table: pd.DataFrame) -> list[str]:
    """Arms go in the table's order, and not by their effects, so that the first screen picks no winner."""
    overall, parts = table[table["subgroup"] == "all"], table[table["subgroup"] != "all"]
    said = [f"{_risks(line, summary)}." for line in overall.head(ARMS_SAID).to_dict("records")]
    said += [f"The rest of the {len(overall) + 1:,} arms are under “Who benefits?”."] * (len(overall) > ARMS_SAID)
    if (table["verdict"] == "confounded").any():
        known = overall.head(ARMS_SAID).dropna(subset="adjusted_hazard_ratio").to_dict("records")
        ratios = listing(
            (f"{print_ratio(line, 'adjusted_hazard_ratio')} for {arm_name(line['arm'], summary)}" for line in known),
            quote=False,
        )
        adjusted = f"; allowing for the other features gives {ratios}, which may still be biased"
        return [*said, f"The arms were not alike, so that is not the treatment's effect{adjusted * bool(known)}."]
    for (arm, name), own in parts[parts["verdict"] == "supported"].groupby(["arm", "feature"], sort=False):
        return [*said, _modifier(arm_name(str(arm), summary), str(name), own, noun_of(summary))]
    is_tested = len(parts) > 0 or summary.get("modifiers_tried", 0) > 0
    return said + ["No subgroup was shown to respond differently, though one may."] * is_tested


def _markers(summary: ExplainSummary, table: pd.DataFrame) -> str:
    ratio, order = (table[table["measure"] == name].iloc[0] for name in ("likelihood_ratio", "concordance"))
    adds = "information" if ratio["p_value"] <= LEVEL else "nothing clear"
    return (
        f"{listing(summary['markers'])} add{'s' * (len(summary['markers']) == 1)} {adds} to the other features: "
        f"{order['with']:.1%} of pairs of {plural(noun_of(summary))} are put in the right order of risk, against "
        f"{order['without']:.1%} without."
    )


def _findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if "comparison" not in summary or summary["comparison"]["withheld"]:
        return {}
    asked = treatment_findings(summary, tables[Tables.TREATMENT]) if Tables.TREATMENT in tables else ()
    added = added_findings(summary, tables[Tables.ADDED_VALUE]) if "markers" in summary else ()
    beyond = [ladder_finding(summary, tables[Tables.MODELS]), *added, *term_findings(tables[Tables.TERMS])]
    return {Place.ASKED: asked, Place.BEYOND: beyond}


def _headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if "comparison" not in summary or summary["comparison"]["withheld"]:
        return {}
    asked = treatment_headline(summary, tables[Tables.TREATMENT]) if Tables.TREATMENT in tables else []
    if "markers" in summary:
        asked.append(_markers(summary, tables[Tables.ADDED_VALUE]))
    return {Place.ASKED: asked, Place.BEYOND: tables[Tables.TERMS].query("verdict == 'supported'")["description"][:1]}


TOLD = Told(_findings, _headline, methods=lambda summary, tables: {Place.BEYOND: [ladder_methods(summary, tables)]})
