"""What the net adds to simple models, in sentences."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing
from anchormap.regression.screening import MOST_FEATURES
from anchormap.survival.estimates import LEVEL
from anchormap.workflows.explaining.summary import Comparison, ExplainSummary
from anchormap.workflows.explaining.wording.findings import model_name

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
    if comparison["use"] == "formula" and not summary["settings"]["model"]:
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
    said = f"{ours.capitalize()} {word} the formula, {formula_words(comparison)}: {figures}."
    advice = " For risks, use the formula: give --formula, since later commands otherwise answer by your model."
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


def term_findings(terms: pd.DataFrame) -> list[str]:
    """The clearest of each kind first."""
    supported = terms[terms["verdict"] == "supported"]
    if supported.empty:
        return ["No bend, interaction or change with time was confirmed."]
    turn = supported.groupby("kind").cumcount()
    *others, last = supported["description"].iloc[np.argsort(turn.to_numpy(), kind="stable")[:TERMS_SAID]]
    return [*others, f"{last} A term's ratios are from its own test, not from the shrunken formula."]


def ladder_findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "comparison" not in summary or summary["comparison"]["withheld"]:
        return []
    added = added_findings(summary, tables[Tables.ADDED_VALUE]) if Tables.ADDED_VALUE in tables else ()
    return [ladder_finding(summary, tables[Tables.MODELS]), *added, *term_findings(tables[Tables.TERMS])]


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
        f"choices, without each of {comparison['folds']} folds." * comparison["is_cross_fitted"],
        "Subgroups of the treatment were tested likewise, for a trend in its effect." * (Tables.TREATMENT in tables),
    ]
    return " ".join(filter(None, sentences))
