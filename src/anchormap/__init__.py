"""anchormap shows what a neural net has learned about a cohort, in a page that a clinician can read."""

import lazy_loader

# The stub lists the public names. Each is imported on first use, so that this loads neither torch nor matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
