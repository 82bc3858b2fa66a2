"""A treatment's effect, and who benefits, in sentences."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.messages import Notice, count, listing
from anchormap.survival.estimates import Z
from anchormap.tables.printing import print_numbers
from anchormap.workflows.explaining.summary import ExplainSummary, noun_of
from anchormap.workflows.explaining.wording.findings import print_moment, print_ratio, print_share
from anchormap.workflows.result import Line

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
    risks = f"{arm}, {own} had the event by {by}, against {other} with {control}"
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
