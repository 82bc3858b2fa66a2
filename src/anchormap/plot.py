"""Results to figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from anchormap.explaining.anchors.feature_figures import (
    feature_heatmap,
    group_curves,
    group_projections,
    overview,
    ranked_features,
    sample_images,
    scatter,
)
from anchormap.explaining.anchors.outcome_figures import (
    anchor_curves,
    class_heatmap,
    cluster_violins,
    observed_curves,
    outlook_curves,
    survival_heatmap,
)
from anchormap.explaining.audit.comparison_page import compared_concordance
from anchormap.explaining.audit.probe_figure import probes
from anchormap.explaining.audit.shortcut_figures import shortcut_forest, subgroup_forest
from anchormap.explaining.formula.figures import arm_curves, term_effect, treatment_forest
from anchormap.explaining.histories.figures import measure_course
from anchormap.explaining.page import calibration, decision_curve, updated_calibration
from anchormap.organizing.figures import diagnostic, group_weights, region_profiles, reordered_table, score_map

__all__ = [
    "anchor_curves",
    "arm_curves",
    "calibration",
    "class_heatmap",
    "cluster_violins",
    "compared_concordance",
    "decision_curve",
    "diagnostic",
    "feature_heatmap",
    "group_curves",
    "group_projections",
    "group_weights",
    "measure_course",
    "observed_curves",
    "outlook_curves",
    "overview",
    "probes",
    "ranked_features",
    "region_profiles",
    "reordered_table",
    "sample_images",
    "scatter",
    "score_map",
    "shortcut_forest",
    "subgroup_forest",
    "survival_heatmap",
    "term_effect",
    "treatment_forest",
    "updated_calibration",
]
