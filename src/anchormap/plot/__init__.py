"""Results to figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from anchormap.plot.diagnostics import diagnostic
from anchormap.plot.features import feature_heatmap, ranked_features, scatter
from anchormap.plot.maps import group_weights, reordered_table, score_map
from anchormap.plot.outcomes import cluster_violins, observed_curves, survival_heatmap

__all__ = [
    "cluster_violins",
    "diagnostic",
    "feature_heatmap",
    "group_weights",
    "observed_curves",
    "ranked_features",
    "reordered_table",
    "scatter",
    "score_map",
    "survival_heatmap",
]
