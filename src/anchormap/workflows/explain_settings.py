"""The choices of one explain run, checked before any work is done."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from anchormap.messages import InputError, require_choice, require_whole
from anchormap.models.model import Model

Names = str | Sequence[str]
MAX_SEED = 2**31 - 1


def plain(value: Any, *, is_file: bool = False) -> Any:
    """A setting as JSON can hold it. A file is named without its folder, and data only by its type."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, os.PathLike) or (is_file and isinstance(value, str)):
        return Path(value).name
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: each if isinstance(each, str) else type(each).__name__ for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.item() if getattr(value, "shape", None) == () else type(value).__name__


@dataclass(frozen=True)
class ExplainSettings:
    """The arguments of `explain`, which documents them."""

    time: Any
    event: Any
    event_value: Any
    censored_value: Any
    start: str | None
    date_order: str | None
    y: Any
    id: str | None
    features: Names | None
    drop: Names
    categorical: Names
    dictionary: Any
    split: str | None
    test: Any
    folds: int | None
    model: Model | None
    class_column: str | None
    images: Any
    image_column: str | None
    samples: bool
    net: str
    unit_norm: bool
    uniformity: float
    clusterer: Any
    search: str
    ensemble: int
    clusters: int | str
    mixture: str
    group: Names
    concept: Names | Mapping[str, Any]
    feature_test: str
    bins: int
    top_share: float
    seed: int
    sheet: str | None

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        require_choice("--net", self.net, ("deepsurv", "deephit"))
        require_choice("--search", self.search, ("full", "quick"))
        require_choice("--mixture", self.mixture, ("auto", "vmf", "gaussian"))
        require_choice("--feature-test", self.feature_test, ("auto", "chi2", "rank"))
        require_whole("--ensemble", self.ensemble, 1, 96)
        require_whole("--seed", self.seed, 0, MAX_SEED)
        require_whole("bins", self.bins, 2, 20)
        if self.clusters not in ("auto", "none"):
            require_whole("--clusters, unless auto or none,", self.clusters, 2, 50)
        if not 0 < self.top_share <= 1:
            raise InputError(f"top_share is {self.top_share}. Give a share above 0 and at most 1.")
        if self.model is not None and not isinstance(self.model, Model):
            raise InputError("`model` must come from from_arrays, from_pycox, from_torch or from_onnx.")
        if not 0 <= self.uniformity <= 1e6:
            raise InputError(f"--uniformity is {self.uniformity}. Give a weight from 0 up, such as 0.1.")
        if self.clusterer is not None and not hasattr(self.clusterer, "fit_predict"):
            raise InputError("`clusterer` must be a scikit-learn clusterer, with a fit_predict method.")

    def _check_combinations(self) -> None:
        if self.images is not None and self.image_column is not None:
            raise InputError("--images and --image-column both give the images. Give one of them.")
        if self.model is not None and (self.net != "deepsurv" or self.uniformity or not self.unit_norm):
            raise InputError("--net, --no-unit-norm and --uniformity are for training, not for your own model.")
        if self.folds is not None:
            require_whole("--folds", self.folds, 2, 20)
            if any(each is not None for each in (self.split, self.test, self.model)):
                raise InputError("--folds splits the rows and trains nets itself: omit --split, --test and your model.")
        if self.split is not None and self.test is not None:
            raise InputError("--split and --test both say which rows are test rows. Give one of them.")
        if self.clusters == "none" and not (self.group or self.concept or self.class_column):
            raise InputError("--clusters none leaves no anchors. Add --group or --concept.")
        ways = sum(each is not None for each in (self.time, self.class_column, self.y))
        if ways != 1 or (self.time is None) != (self.event is None):
            raise InputError("Name the outcome in one way: with both --time and --event, or with --class-column.")

    @property
    def has_images(self) -> bool:
        return self.images is not None or self.image_column is not None

    def summary(self) -> dict[str, Any]:
        files = ("dictionary", "test", "images")
        return {f.name: plain(getattr(self, f.name), is_file=f.name in files) for f in fields(self)}
