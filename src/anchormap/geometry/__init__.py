"""Affinities, coupled trees, filled gaps and diffusion maps."""
