"""What the net adds to simple models, and who benefits, in sentences."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing
from anchormap.regression.simple_models import MOST_FEATURES
from anchormap.workflows.explaining.summary import ExplainSummary
from anchormap.workflows.explaining.wording.findings import print_moment, print_ratio

MODELS = {
    "linear": "a linear Cox model",
    "additive": "a Cox model with splines",
    "formula": "the formula",
    "net": "the net",
}
TERMS_SAID = 2


def left_out(*, screened: bool, has_kinds: bool, has_model: bool) -> list[Notice]:
    said = {
        f"Splines, terms and the formula use the {MOST_FEATURES} features that a screen of their training rows "
        f"kept.": screened,
        "Kinds of patient at one risk are left out: they must be found again in other nets, and there are "
        "none.": not has_kinds,
        "The embedding came without predictions, so the simple models have no net to be compared with.": not has_model,
    }
    return [Notice(Code.TERMS, sentence) for sentence, holds in said.items() if holds]


def imbalance(treatment: str, features: Sequence[str]) -> list[Notice]:
    message = (
        f"The arm in '{treatment}' can be predicted from {listing(features)}, so these rows don't look randomised. "
        "The treatment's figures are not adjusted for that, and may show who was chosen for it and not what it does."
    )
    return [Notice(Code.IMBALANCE, message)] if features else []


def ladder_finding(summary: ExplainSummary, models: pd.DataFrame) -> str:
    comparison, lines = summary["comparison"], models.set_index("model")
    best, ours = lines.loc[comparison["best_simple"]], "your model" if summary["settings"]["model"] else "the net"
    advice = {
        "net": f"Use {ours}",
        "formula": f"Use the formula, with its {count(comparison['formula_terms'], 'term')}",
        "linear": "Use the linear Cox model" + ", which is about as good" * (comparison["best_simple"] != "linear"),
    }[comparison["use"]]
    if "net" not in lines.index:
        return f"The best simple model is {MODELS[comparison['best_simple']]}, at {best['concordance']:.3f}. {advice}."
    word = (
        "beats"
        if comparison["use"] == "net"
        else "does worse than"
        if best["net_gain_high"] < 0
        else "adds nothing clear to"
    )
    gain = f"{best['net_gain']:+.3f}, {best['net_gain_low']:+.3f} to {best['net_gain_high']:+.3f}".replace("-", "−")
    return (
        f"{ours.capitalize()} {word} the best simple model, {MODELS[comparison['best_simple']]}: concordance "
        f"{lines.loc['net', 'concordance']:.3f} against {best['concordance']:.3f} (difference {gain}). {advice}."
    )


def term_findings(terms: pd.DataFrame) -> list[str]:
    """The clearest of each kind first."""
    supported = terms[terms["verdict"] == "supported"]
    if supported.empty:
        return ["No bend, interaction or change with time was confirmed."]
    turn = supported.groupby("kind").cumcount()
    return list(supported["description"].iloc[np.argsort(turn.to_numpy(), kind="stable")[:TERMS_SAID]])


def treatment_findings(summary: ExplainSummary, table: pd.DataFrame) -> Iterator[str]:
    for line in table[table["subgroup"] == "all"].to_dict("records"):
        value, low, high = (100 * line[f"risk_difference{end}"] for end in ("", "_low", "_high"))
        by = (
            f", and {value:+.1f} points of risk by {print_moment(summary['horizons'][0], summary)} ({low:+.1f} "
            f"to {high:+.1f})"
        )
        yield (
            f"{summary['settings']['treatment']} = {line['arm']} against {line['against']}, in all "
            f"{count(line['rows'], 'row')}: "
            f"hazard ratio {print_ratio(line)}{by.replace('-', '−') * (value == value)}."
        )
    differs = table[(table["subgroup"] != "all") & (table["verdict"] == "supported")]
    for (arm, feature), own in differs.groupby(["arm", "feature"], sort=False):
        ordered = own.sort_values("hazard_ratio").dropna(subset="hazard_ratio").to_dict("records")
        ends = " but ".join(
            f"{print_ratio(line)} where {line['subgroup']}" for line in (*ordered[:1], *ordered[1:][-1:])
        )
        harm = " There it seems to do harm." * any(line["hazard_ratio_low"] > 1 for line in ordered[1:])
        yield f"The effect of {arm} differs with {feature}: {ends}.{harm}"
    alike = "There is no evidence that the effect differs between subgroups. " * differs.empty
    yield f"{alike}It is causal only if the arms were randomised."


def ladder_findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "comparison" not in summary or summary["comparison"]["withheld"]:
        return []
    effects = treatment_findings(summary, tables[Tables.TREATMENT]) if Tables.TREATMENT in tables else ()
    return [ladder_finding(summary, tables[Tables.MODELS]), *effects, *term_findings(tables[Tables.TERMS])]


def ladder_methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> str:
    if "comparison" not in summary:
        return ""
    comparison, terms = summary["comparison"], tables[Tables.TERMS]
    rows = count(comparison["confirming_rows"], "row")
    how = f"on {rows} whose outcomes had not suggested them, with Holm's adjustment"
    if comparison["is_cross_fitted"]:
        how = f"on all {rows} if most folds suggested them, with Holm's adjustment for every term that could have been"
    treated = " Subgroups of the treatment were tested likewise, for a trend in its effect." * (
        Tables.TREATMENT in tables
    )
    return (
        "We compared the model with a linear Cox model, an additive one with shrunken linear splines, and a formula of "
        f"{count(comparison['formula_terms'], 'term')}, none chosen on the rows that judged it. Bends, "
        f"interactions and "
        f"changes with time were tested {how}; {(terms['verdict'] == 'supported').sum()} of {len(terms)} were "
        f"supported.{treated}"
    )
