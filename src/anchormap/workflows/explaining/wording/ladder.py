"""What the net adds to simple models, and who benefits, in sentences."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing
from anchormap.regression.screening import MOST_FEATURES
from anchormap.survival.estimates import LEVEL, Z
from anchormap.tables.printing import print_numbers
from anchormap.workflows.explaining.summary import Comparison, ExplainSummary
from anchormap.workflows.explaining.wording.findings import model_name, print_moment, print_ratio
from anchormap.workflows.result import Line

TERMS_SAID = 2
_CONFOUNDED = "the plain ratio is not the treatment's effect, and an adjusted one only if nothing else told them apart"


def left_out(*, screened: bool, has_kinds: bool, has_model: bool) -> list[Notice]:
    said = {
        f"Splines and terms use the {MOST_FEATURES} features that a screen of their training rows kept.": screened,
        "Kinds of patient at one risk are left out: they must be found again in other nets, and there are "
        "none.": not has_kinds,
        "The embedding came without predictions, so the formula has no net to be compared with.": not has_model,
    }
    return [Notice(Code.TERMS, sentence) for sentence, holds in said.items() if holds]


def imbalance(treatment: str, features: Sequence[str]) -> list[Notice]:
    message = (
        f"The arm in '{treatment}' can be predicted from {listing(features)}, so these rows don't look randomised. "
        "The treatment's plain figures may show who was chosen for it and not what it does. "
        "So no effect is claimed."
    )
    return [Notice(Code.IMBALANCE, message)] if features else []


def formula_words(comparison: Comparison) -> str:
    terms = count(comparison["formula_terms"], "term")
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
    gain = f"{formula['net_gain']:+.3f}, {formula['net_gain_low']:+.3f} to {formula['net_gain_high']:+.3f}"
    theirs = lines.loc["net", "concordance"]
    figures = f"concordance {theirs:.3f} against {formula['concordance']:.3f} (difference {gain})".replace("-", "−")
    if comparison["use"] == "formula":
        return f"Use the formula, {formula_words(comparison)}. The net adds nothing clear to its risks: {figures}."
    if not summary["settings"]["model"]:
        return f"Use the net. Its risks are clearly closer to what happened than the formula's: {figures}."
    word = (
        "beats"
        if formula["net_gain_low"] > 0
        else "does worse than"
        if formula["net_gain_high"] < 0
        else "adds nothing clear to"
    )
    return (
        f"{ours.capitalize()} {word} the formula, {formula_words(comparison)}: {figures}. "
        "It stays the one in use, unless you give --formula."
    )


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


def term_findings(terms: pd.DataFrame) -> list[str]:
    """The clearest of each kind first."""
    supported = terms[terms["verdict"] == "supported"]
    if supported.empty:
        return ["No bend, interaction or change with time was confirmed."]
    turn = supported.groupby("kind").cumcount()
    *others, last = supported["description"].iloc[np.argsort(turn.to_numpy(), kind="stable")[:TERMS_SAID]]
    return [*others, f"{last} A term's ratios are from its own test, not from the shrunken formula."]


def _effect(line: Line) -> str:
    """A ratio that runs off is given by its bound."""
    if line["hazard_ratio"] == 0:
        return f"at most {print_numbers([line['hazard_ratio_high']])[0]} (95% bound)"
    if np.isinf(line["hazard_ratio"]):
        return f"at least {print_numbers([line['hazard_ratio_low']])[0]} (95% bound)"
    return "unknown, for want of events" if np.isnan(line["hazard_ratio"]) else print_ratio(line)


def _overall(line: Line, summary: ExplainSummary) -> str:
    value, low, high = (100 * line[f"risk_difference{end}"] for end in ("", "_low", "_high"))
    points, interval = (text.replace("-", "−") for text in (f"{value:+.1f}", f" ({low:+.1f} to {high:+.1f})"))
    by = f", and {points} points of risk by {print_moment(summary['horizons'][0], summary)}{interval * (low == low)}"
    adjusted = ""
    if not np.isnan(line.get("adjusted_hazard_ratio", np.nan)):
        adjusted = f" Adjusted for the other features, it is {print_ratio(line, 'adjusted_hazard_ratio')}."
    return (
        f"{summary['settings']['treatment']} = {line['arm']} against {line['against']}, in all "
        f"{count(line['rows'], 'row')}: hazard ratio {_effect(line)}{by * (value == value)}.{adjusted}"
    )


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


def _modifier(arm: str, feature: str, subgroups: pd.DataFrame) -> str:
    if (subgroups["verdict"] != "supported").any():
        return (
            f"For {arm}, there is no evidence that the effect differs with {feature}, in "
            f"{count(subgroups['rows'].sum(), 'row')} with {count(subgroups['events'].sum(), 'event')}; "
            f"{_missed(subgroups)}."
        )
    ordered = subgroups.sort_values("hazard_ratio").dropna(subset="hazard_ratio").to_dict("records")
    ends = " but ".join(f"{_effect(line)} where {line['subgroup']}" for line in (*ordered[:1], *ordered[1:][-1:]))
    harm = " There it seems to do harm." * any(line["hazard_ratio_low"] > 1 for line in ordered[1:][-1:])
    return f"The effect of {arm} differs with {feature}: {ends}.{harm}"


def treatment_findings(summary: ExplainSummary, table: pd.DataFrame) -> Iterator[str]:
    is_all = table["subgroup"] == "all"
    overall = [_overall(line, summary) for line in table[is_all].to_dict("records")]
    if (table["verdict"] == "confounded").any():
        yield from (f"{each} The arms were not alike, so {_CONFOUNDED}." for each in overall)
        return
    yield from overall

    def named(arm: str) -> str:
        return arm if any(map(str.isalpha, arm)) else f"{summary['settings']['treatment']} = {arm}"

    tested = table[~is_all].groupby(["arm", "feature"], sort=False)
    yield from (_modifier(named(str(arm)), str(feature), own) for (arm, feature), own in tested)
    more = summary.get("modifiers_tried", 0) - table["feature"].nunique()
    others = "No other subgroups were tested." if tested.ngroups else "No subgroups were tested."
    if more > 0:
        others = f"{count(more, 'other feature').capitalize()} were looked at, and none was confirmed to change it."
    yield f"{others} The effect is causal only if the arms were randomised."


def ladder_findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "comparison" not in summary or summary["comparison"]["withheld"]:
        return []
    effects = treatment_findings(summary, tables[Tables.TREATMENT]) if Tables.TREATMENT in tables else ()
    added = added_findings(summary, tables[Tables.ADDED_VALUE]) if Tables.ADDED_VALUE in tables else ()
    return [ladder_finding(summary, tables[Tables.MODELS]), *effects, *added, *term_findings(tables[Tables.TERMS])]


def ladder_methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> str:
    if "comparison" not in summary:
        return ""
    comparison, terms = summary["comparison"], tables[Tables.TERMS]
    rows = count(comparison["confirming_rows"], "row")
    how = f"were suggested by the training rows and tested on {rows} of the test set, with Holm's adjustment"
    choice = "on the validation rows"
    if comparison["is_cross_fitted"]:
        how, choice = (
            f"were tested on all {rows}, with a weighted Bonferroni adjustment for every candidate",
            "in cross-validation",
        )
    planned = int(terms["planned"].sum())
    sentences = [
        f"We fitted a formula, {formula_words(comparison)}, beside a linear Cox model and an additive one with "
        "shrunken linear splines.",
        f"{count(planned, 'term').capitalize()} had been named beforehand, and formed a family of tests of their own."
        * (planned > 0),
        f"Bends, interactions and changes with time {how}." * bool(summary["settings"]["discover"]),
        f"{(terms['verdict'] == 'supported').sum()} of {count(len(terms), 'term')} were supported." * (len(terms) > 0),
        f"The net was to be preferred only if its Brier score over the follow-up was clearly lower {choice}."
        * (not summary["settings"]["model"]),
        "The formula was then fitted to all rows. Its performance is from repeating the whole recipe, with these "
        "choices, without each fold." * comparison["is_cross_fitted"],
        "Subgroups of the treatment were tested likewise, for a trend in its effect." * (Tables.TREATMENT in tables),
    ]
    return " ".join(filter(None, sentences))
