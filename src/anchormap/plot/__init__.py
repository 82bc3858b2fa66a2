"""Results to figures. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from anchormap.plot.features import feature_heatmap, ranked_features, scatter
from anchormap.plot.outcomes import cluster_violins, observed_curves, survival_heatmap

__all__ = [
    "cluster_violins",
    "feature_heatmap",
    "observed_curves",
    "ranked_features",
    "scatter",
    "survival_heatmap",
]
