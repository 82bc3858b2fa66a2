from anchormap.diffusion import Diffusion, Kernel  # noqa: F401
