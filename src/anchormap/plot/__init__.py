"""Results to figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from anchormap.plot.courses import measure_course
from anchormap.plot.diagnostics import diagnostic
from anchormap.plot.embedding import group_curves, group_projections, overview, sample_images
from anchormap.plot.features import feature_heatmap, ranked_features, scatter
from anchormap.plot.maps import group_weights, region_profiles, reordered_table, score_map
from anchormap.plot.outcomes import (
    calibration,
    class_heatmap,
    cluster_violins,
    decision_curve,
    observed_curves,
    survival_heatmap,
    updated_calibration,
)
from anchormap.plot.outlooks import anchor_curves, arm_curves, outlook_curves
from anchormap.plot.terms import term_effect, treatment_forest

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
