from anchormap.diffusion import DiffusionMap  # noqa: F401
