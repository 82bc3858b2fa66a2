"""Results to figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from anchormap.explaining.anchors.embedding_figures import (
    anchor_curves,
    arm_curves,
    group_curves,
    group_projections,
    outlook_curves,
    overview,
    sample_images,
)
from anchormap.explaining.anchors.feature_figures import feature_heatmap, ranked_features, scatter
from anchormap.explaining.anchors.outcome_figures import (
    calibration,
    class_heatmap,
    cluster_violins,
    decision_curve,
    observed_curves,
    survival_heatmap,
    updated_calibration,
)
from anchormap.explaining.formula.figures import term_effect, treatment_forest
from anchormap.explaining.histories.figures import measure_course
from anchormap.organizing.figures import diagnostic, group_weights, region_profiles, reordered_table, score_map

__all__ = [
    "anchor_curves",
    "arm_curves",
    "calibration",
    "class_heatmap",
    "cluster_violins",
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
    "ranked_features",
    "region_profiles",
    "reordered_table",
    "sample_images",
    "scatter",
    "score_map",
    "survival_heatmap",
    "term_effect",
    "treatment_forest",
    "updated_calibration",
]
