"""anchormap shows what a neural net has learned about a cohort, in a page that a clinician can read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anchormap.version import __version__

if TYPE_CHECKING:
    from anchormap import datasets, plot
    from anchormap.anchors.vmf_estimator import VonMisesFisherMixture
    from anchormap.geometry.diffusion_estimator import DiffusionMap
    from anchormap.messages import InputError
    from anchormap.models.onnx_model import from_onnx
    from anchormap.models.ready import from_arrays
    from anchormap.nets.deepsurv import DeepSurv
    from anchormap.nets.pycox_model import from_pycox
    from anchormap.nets.torch_model import from_torch
    from anchormap.report.folder import save
    from anchormap.store.saved import load
    from anchormap.workflows.atlas import Atlas
    from anchormap.workflows.cards import make_cards
    from anchormap.workflows.deck import Deck
    from anchormap.workflows.explain import explain
    from anchormap.workflows.explanation import Explanation
    from anchormap.workflows.more_cards import more_cards
    from anchormap.workflows.organize import organize

__all__ = [
    "Atlas",
    "Deck",
    "DeepSurv",
    "DiffusionMap",
    "Explanation",
    "InputError",
    "VonMisesFisherMixture",
    "__version__",
    "datasets",
    "explain",
    "from_arrays",
    "from_onnx",
    "from_pycox",
    "from_torch",
    "load",
    "make_cards",
    "more_cards",
    "organize",
    "plot",
    "save",
]

# Each name is imported on first use, so that `import anchormap` loads neither torch nor matplotlib.
_HOMES = {
    "Atlas": "workflows.atlas",
    "Deck": "workflows.deck",
    "DeepSurv": "nets.deepsurv",
    "DiffusionMap": "geometry.diffusion_estimator",
    "Explanation": "workflows.explanation",
    "InputError": "messages",
    "VonMisesFisherMixture": "anchors.vmf_estimator",
    "explain": "workflows.explain",
    "from_arrays": "models.ready",
    "from_onnx": "models.onnx_model",
    "from_pycox": "nets.pycox_model",
    "from_torch": "nets.torch_model",
    "load": "store.saved",
    "make_cards": "workflows.cards",
    "more_cards": "workflows.more_cards",
    "organize": "workflows.organize",
    "save": "report.folder",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "plot"):
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'anchormap' has no attribute '{name}'")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
