"""What a study's design means for the figures."""

from anchormap.catalogue.codes import Code
from anchormap.messages import Notice
from anchormap.workflows.explaining.summary import StudyDesign
from anchormap.workflows.explaining.wording.findings import print_time


def design_sentences(design: StudyDesign) -> list[str]:
    """For a paper's methods."""
    weighted, repeats, competing = design["weighted"], design["repeated_ids"], design["competing"]
    said = {
        f"Rows were at risk from their entry, and curves and risks are conditional on being free of the event at time "
        f"{print_time(design['origin'] or 0)}.": design["origin"] is not None,
        "Every estimate of outcomes used the sampling weights; counts, clusters and descriptions did not.": weighted,
        f"Hazards, tests and concordance were stratified, with {design['strata']:,} strata; observed "
        "curves pool them.": design["strata"] > 1,
        "Standard errors were robust" + ", and clustered by id" * repeats + ".": weighted or repeats,
        "Hazard ratios and concordance are cause-specific, and observed risks are Aalen-Johansen.": competing,
        "Predicted risks are cumulative incidences, from models of the event and of the other causes.": competing
        and not design["cause_specific"],
    }
    return [sentence for sentence, holds in said.items() if holds]


def design_cautions(design: StudyDesign, *, has_curves: bool, is_ours: bool) -> list[Notice]:
    """Each figure that the design leaves out, with the reason."""
    is_late = design["origin"] is not None
    reasons = {
        "With late entry the Brier score, the AUC and Uno's concordance have no accepted estimator, so they are left "
        "out. So is the observed curve of any set of rows that has hardly anyone at risk early on.": is_late,
        "Late entry with competing risks has no accepted measure of calibration, so that is left out.": is_late
        and design["competing"],
        "Your model's curves are taken as cause-specific. They imagine other causes away and overstate the real risk, "
        "so their calibration and Brier score are left out.": design["cause_specific"] and has_curves,
        "Some strata have no training rows, and so no baseline hazard. Predicted risks are left out.": is_ours
        and not has_curves,
    }
    return [Notice(Code.DESIGN, reason) for reason, holds in reasons.items() if holds]
