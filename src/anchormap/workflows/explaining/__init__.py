"""explain (Chen 2023): a cohort, a net, the anchors in its embedding, and how their rows fare."""
