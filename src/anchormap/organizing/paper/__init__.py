"""Cloninger et al. 2016: coupled trees, nets and the diffusion map."""
