"""The options of `explain` and `apply`, by the stage that reads them. They are checked before any work is done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from anchormap.effort import Thoroughness
from anchormap.explaining.histories.settings import FirstHistory, Landmarks
from anchormap.messages import InputError, require_whole
from anchormap.options import Settings, argument, option
from anchormap.settings import (
    Choosing,
    Horizons,
    Names,
    OutcomeColumns,
    Quiet,
    Reading,
    Rereading,
    Running,
    Seeded,
    Source,
    Why,
)

if TYPE_CHECKING:
    from anchormap.models.libraries import Model
    from anchormap.models.model import ModelAnswers
    from anchormap.models.predictor import Predictor

    OneModel = Model | ModelAnswers | Predictor


@dataclass(frozen=True, kw_only=True)
class ModelChoice(Seeded):
    model: "OneModel | Sequence[OneModel] | Mapping[Any, OneModel] | None" = option(
        None,
        "Your own `Model`, or one from a `from_` function. By default nets are trained.",
        python="With `fold_column`, also a list in the order of the folds, or a mapping by fold.",
        is_flag=False,
    )


@dataclass(frozen=True, kw_only=True)
class CohortSettings(ModelChoice, Thoroughness, Choosing, FirstHistory, Horizons, Reading, OutcomeColumns):
    """Which columns and rows play which part."""

    table: Source = field(kw_only=False, metadata=argument("A frame or a file, with a row for each patient."))
    y: object = option(
        None, "In place of `time` and `event`: a structured array of them, as scikit-survival makes it.", is_flag=False
    )
    time_unit: str | None = option(None, "The unit of `time`, such as days, for every sentence and axis.", "WORD")
    noun: str | None = option(
        None, "What a row is, for the pages to say. By default a patient, if it has a follow-up.", "WORD"
    )
    class_column: str | None = option(None, "In place of `time` and `event`: classes. Each gets an anchor.", "COL")
    id: str | None = option(None, "The column of ids. Without one, rows are numbered from 1.", "COL")
    item: str | None = option(None, "The column that names a row's file or lines in the embedding, if not `id`.", "COL")
    features: Names | None = option(None, "The only columns to use. A name may hold *.", "A,B", repeats=True)
    drop: Names = option((), "Columns to leave out. A name may hold *.", "A,B", repeats=True)
    vouch: Names = option(
        (), "Columns that seem to leak the outcome, but were known at time zero.", "A,B", repeats=True
    )
    categorical: Names = option((), "Columns of numbers that stand for categories.", "A,B", repeats=True)
    nuisance: Names = option(
        (), "Columns that should not matter, such as site or scanner. They are no features.", "A,B", repeats=True
    )
    text: str | None = option(
        None, "A column of free text, whose phrases describe the anchors. It is no feature.", "COL"
    )
    dictionary: Source | None = option(None, "Names, types and more, by column.", "FILE")
    split: str | None = option(
        None, "A column of train, validation, anchor, view or test. By default all rows are learned from.", "COL"
    )
    test: Source | None = option(None, "A second table of test rows. All of the first is then for training.", "TABLE")
    folds: int | None = option(
        None,
        "The folds that judge the recipe. By default 5; with 1, 30% of the rows are held out.",
        "K",
        within=(1, 20),
    )
    fold_column: str | None = option(
        None, "For your models from cross-validation: the fold whose model didn't learn from the row.", "COL"
    )
    images: Source | None = option(None, "An image for each row. Nets then learn from the images alone.", "FILE.npy")
    image_column: str | None = option(None, "Or a column of the images' paths, from the table's folder.", "COL")
    group: Names = option((), "A column that gives an anchor for each of its values.", "COL", repeats=True)
    concept: Names | Mapping[str, object] = option(
        (),
        "An anchor such as 'old: age >= 70', or 'mine: ids.csv' for a file of ids.",
        "'NAME:CONDITION'",
        python="Or a mapping from each name to a condition, a list or file of ids, or outside examples: their "
        "embeddings as (examples, width), or a frame or images to embed.",
        repeats=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.images is not None and self.image_column is not None:
            raise InputError("--images and --image-column both give the images. Give one of them.")
        is_trained_here = self.model is None or (self.is_frozen and self.class_column is None)
        if self.folds is not None and (self.split is not None or self.test is not None or not is_trained_here):
            raise InputError("--folds splits the rows and trains nets itself: omit --split, --test and your model.")
        if self.fold_column is not None and (self.model is None or self.split or self.test is not None):
            raise InputError(
                "--fold-column is for your own models, which held out each row: give them, and omit --split and --test."
            )
        if self.fold_column is None and isinstance(self.model, list | tuple | Mapping):
            raise InputError("There are several models. Say in --fold-column which of them held out each row.")
        if self.split is not None and self.test is not None:
            raise InputError("--split and --test both say which rows are test rows. Give one of them.")
        if self.class_column is not None and (self.entry or self.weights or self.strata):
            raise InputError("--entry, --weights and --strata are for survival, not for --class-column.")
        ways = sum(each is not None for each in (self.time, self.class_column, self.y))
        if ways != 1 or (self.time is None) != (self.event is None):
            raise InputError("Name the outcome in one way: with both --time and --event, or with --class-column.")
        self.require_usable(is_possible=bool(self.id and self.time) and self.model is None and not self.has_images)

    @property
    def is_frozen(self) -> bool:
        """Whether the model is one embedding without predictions."""
        return getattr(self.model, "is_frozen", False) and self.fold_column is None

    @property
    def has_images(self) -> bool:
        return self.images is not None or self.image_column is not None


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(ModelChoice):
    net: str = option(
        "auto",
        "The kind of survival net. auto lets effects change with time where they do; deepsurv is the paper's.",
        choices=("auto", "deepsurv", "deephit"),
    )
    search: str = option(
        "full", "Train 32 nets in each fold (the paper's 96 if --net names a kind), or 24.", choices=("full", "quick")
    )
    ensemble: int = option(16, "How many of the best nets to explain together. The paper has 1.", within=(1, 96))
    unit_norm: bool = option(True, "Whether a net's embedding is divided by its length. If not, it ends in a ReLU.")
    uniformity: float = option(0.0, "The weight of a penalty that spreads the embeddings over the sphere.", "W")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.uniformity <= 1e6:
            raise InputError(f"--uniformity is {self.uniformity}. Give a weight from 0 up, such as 0.1.")
        if self.model is not None and (self.net == "deephit" or self.uniformity or not self.unit_norm):
            raise InputError("--net, --no-unit-norm and --uniformity are for training, not for your own model.")


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(Seeded):
    clusters: int | str = option(
        "auto", "How many clusters: auto, none, or a number.", "auto|none|K", parse=_number_or_word
    )
    mixture: str = option(
        "auto", "The kind of cluster. auto takes vmf for unit vectors.", choices=("auto", "vmf", "gaussian")
    )
    clusterer: object = option(
        None, "Any scikit-learn clusterer, in place of the mixtures. Rows labelled -1 are in no cluster.", is_flag=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clusters not in ("auto", "none"):
            require_whole("--clusters, unless auto or none,", self.clusters, 2, 50)
        if self.clusterer is not None and not hasattr(self.clusterer, "fit_predict"):
            raise InputError("`clusterer` must be a scikit-learn clusterer, with a fit_predict method.")


@dataclass(frozen=True, kw_only=True)
class ViewSettings(Seeded):
    feature_test: str = option(
        "auto",
        "How features are ranked; rank is Kendall and Kruskal-Wallis. auto is chi2 from 350 view rows up.",
        choices=("auto", "chi2", "rank"),
    )
    samples: bool = option(True, "Whether the result may hold sample images.")
    bins: int = option(7, "The number of projection bins.", within=(2, 20), is_flag=False)
    top_share: float = option(0.1, "The share of view rows, furthest along an anchor, that ranks it.", is_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.top_share <= 1:
            raise InputError(f"top_share is {self.top_share}. Give a share above 0 and at most 1.")


@dataclass(frozen=True, kw_only=True)
class PlanSettings(Settings):
    """What is named beforehand."""

    term: Names = option(
        (),
        "A term named beforehand: 'curve(age)', 'time(cancer)', or 'arm*sex', which is also a subgroup.",
        "TERM",
        repeats=True,
    )
    discover: bool = option(True, "Whether to look for terms and subgroups beyond those named.")
    added: Names = option((), "Markers, to see what they add to the other features.", "A,B", repeats=True)
    treatment: str | None = option(None, "A feature that holds the arms, to see who benefits.", "COL")
    control: object = option(None, "The arm that the others are set against, if its name doesn't say so.", "V")


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(Running, PlanSettings, ViewSettings, ClusterSettings, TrainingSettings, CohortSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.net == "deephit" and (self.entry or self.weights or self.strata):
            raise InputError(
                "DeepHit's ranking loss has no accepted form for --entry, --weights or --strata. Omit --net."
            )
        if self.clusters == "none" and not (self.group or self.concept or self.class_column):
            raise InputError("--clusters none leaves no anchors. Add --group or --concept.")


@dataclass(frozen=True, kw_only=True)
class NewRows(Landmarks, Horizons, Rereading):
    """What a saved model may need of new rows, beside their table."""

    embedding: Source | None = option(
        None, "For a model that you brought: the new rows' embedding. By default, the same columns.", "COLS|FILE"
    )
    item: str | None = option(None, "The column that names their files or lines in it. By default, the same.", "COL")
    images: Source | None = option(None, "For nets that learned from an array of images: the new rows'.", "FILE.npy")
    log_risk: Source | None = option(
        None, "For a model that you brought: the new rows' log risk. By default, the same column.", "COL"
    )
    curves: Source | None = option(None, "Or their survival curves, with the times as header.", "FILE")
    formula: bool = option(False, "Predict with the formula, whichever model the report recommends.")
    net: bool = option(False, "Predict with the net, or your own model, whichever the report recommends.")
    model: object = option(None, "For a result that was loaded: your model again.", is_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.formula and self.net:
            raise InputError("--formula and --net each choose the model. Give one of them.")


@dataclass(frozen=True, kw_only=True)
class ApplySettings(Running, NewRows):
    pass


@dataclass(frozen=True, kw_only=True)
class ValidateSettings(Quiet, Seeded, Choosing, NewRows, OutcomeColumns):
    """An outcome's option that isn't given is as in the first run. An empty name means that there is no such column."""

    update: bool = option(False, "Also recalibrate the model for this cohort. The result is then a model too.")


@dataclass(frozen=True, kw_only=True)
class WhySettings(Quiet, NewRows, Why):
    pass
