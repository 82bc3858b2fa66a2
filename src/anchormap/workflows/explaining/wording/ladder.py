"""What the net adds to simple models, and who benefits, in sentences."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing
from anchormap.regression.simple_models import MOST_FEATURES
from anchormap.survival.estimates import Z
from anchormap.tables.printing import print_numbers
from anchormap.workflows.explaining.summary import ExplainSummary
from anchormap.workflows.explaining.wording.findings import print_moment, print_ratio, with_interval
from anchormap.workflows.result import Line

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
        "The treatment's figures are not adjusted for that, and may show who was chosen for it and not what it does. "
        "So no effect is claimed."
    )
    return [Notice(Code.IMBALANCE, message)] if features else []


def ladder_finding(summary: ExplainSummary, models: pd.DataFrame) -> str:
    comparison, lines = summary["comparison"], models.set_index("model")
    best, ours = lines.loc[comparison["best_simple"]], "your model" if summary["settings"]["model"] else "the net"
    if comparison["use"] == "none":
        name = lines["concordance"].idxmax()
        value, *interval = lines.loc[name, ["concordance", "concordance_low", "concordance_high"]]
        return (
            f"No model is recommended: allowing for the {len(lines)} tried, none that could be used is clearly better "
            f"than chance. The highest concordance is {with_interval(value, interval)}, for "
            f"{ours if name == 'net' else MODELS[name]}."
        )
    is_as_good = comparison["best_simple"] != "linear" and not best["over_linear_low"] > 0
    advice = {
        "net": f"Use {ours}",
        "formula": f"Use the formula, with its {count(comparison['formula_terms'], 'term')}",
        "linear": "Use the linear Cox model" + ", which is about as good" * is_as_good,
    }[comparison["use"]]
    if "net" not in lines.index:
        return f"The best simple model is {MODELS[comparison['best_simple']]}, at {best['concordance']:.3f}. {advice}."
    word = (
        "beats"
        if best["net_gain_low"] > 0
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
    return (
        f"{summary['settings']['treatment']} = {line['arm']} against {line['against']}, in all "
        f"{count(line['rows'], 'row')}: hazard ratio {_effect(line)}{by * (value == value)}."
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
    return f"a hazard ratio up to {most:,.1f} times as high in one subgroup as in another could have been missed"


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
        yield from (f"{each} The arms were not alike, so this is not the treatment's effect." for each in overall)
        return
    yield from overall
    tested = table[~is_all].groupby(["arm", "feature"], sort=False)
    yield from (_modifier(arm, feature, own) for (arm, feature), own in tested)
    others = "No other subgroups were tested." if tested.ngroups else "No subgroups could be tested."
    yield f"{others} The effect is causal only if the arms were randomised."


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
