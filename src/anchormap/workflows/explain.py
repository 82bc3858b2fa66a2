"""The explain workflow: table, net, embedding, anchors, result."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from anchormap.models.model import Model
from anchormap.runtime import Runtime
from anchormap.tables.reader import Source
from anchormap.workflows.analysis import analyse
from anchormap.workflows.explain_settings import ExplainSettings, Names
from anchormap.workflows.explanation import Explanation


def explain(
    table: Source,
    *,
    time: Any = None,
    event: Any = None,
    event_value: Any = None,
    censored_value: Any = None,
    start: str | None = None,
    date_order: str | None = None,
    y: Any = None,
    class_column: str | None = None,
    id: str | None = None,
    features: Names | None = None,
    drop: Names = (),
    categorical: Names = (),
    dictionary: Source | None = None,
    split: str | None = None,
    test: Source | None = None,
    folds: int | None = None,
    model: Model | None = None,
    images: Any = None,
    image_column: str | None = None,
    samples: bool = True,
    net: str = "deepsurv",
    search: str = "full",
    ensemble: int = 16,
    unit_norm: bool = True,
    uniformity: float = 0.0,
    clusters: int | str = "auto",
    clusterer: Any = None,
    mixture: str = "auto",
    group: Names = (),
    concept: Names | Mapping[str, Any] = (),
    feature_test: str = "auto",
    bins: int = 7,
    top_share: float = 0.1,
    seed: int = 0,
    jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    sheet: str | None = None,
    quiet: bool = False,
) -> Explanation:
    """Find the directions in a net's embedding, and show who lies along each and how they fare.

    Args:
        table: A frame or a file, with a row for each patient.
        time: The column of follow-up times.
        event: The column that says whether follow-up ended in the event.
        event_value: The value of `event` that marks the event, unless it is 0/1, true/false or yes/no.
            It may be a list. With three or more codes, the other causes are competing risks.
        censored_value: With competing risks: the value that marks censoring, unless it is 0 or "censored".
        start: A column of the dates when follow-up began. `time` then holds the dates when it ended.
        date_order: "dmy" or "mdy", for dates that don't show whether the day or the month comes first.
        y: In place of `time` and `event`: a structured array of them, as scikit-survival makes it.
        class_column: In place of `time` and `event`: the column of classes. Each gets an anchor.
        id: The column of ids. Without one, rows are numbered from 1.
        features: The only columns to use. Names may hold `*`, here and in `drop` and `categorical`.
        drop: Columns to leave out.
        categorical: Columns of numbers that stand for categories.
        dictionary: A frame or file with a `column` column, and `name` or `type` for each.
        split: A column of train, validation, anchor, view or test. By default the split is drawn.
        test: A second table of test rows. All of `table` is then for training.
        folds: For a small cohort: view every row through nets that were trained on the other folds.
        model: Your own model, from one of the `from_` functions. By default nets are trained.
        images: An array or `.npy` file with an image for each row. Nets then learn from the images alone.
        image_column: Or a column of the images' paths, from the table's folder.
        samples: Whether the result may hold sample images.
        net: "deepsurv" or "deephit".
        search: "full" trains the paper's 96 nets, and "quick" 24 of them.
        ensemble: How many of the best nets to explain together. The paper explains 1.
        unit_norm: Whether a net's embedding is divided by its length. If not, it ends in a ReLU.
        uniformity: The weight of a penalty that spreads the embeddings over the sphere.
        clusters: "auto", "none", or the number of clusters.
        clusterer: Any scikit-learn clusterer, in place of the mixtures. Rows labelled -1 are in no cluster.
        mixture: "vmf" or "gaussian"; "auto" takes the first for unit vectors.
        group: Columns that each give an anchor for each of their values.
        concept: Texts such as `"old: age >= 70"`, or a mapping from each name to a condition, a list of ids,
            or outside examples: their embeddings as (examples, width), or a frame or images to embed.
        feature_test: "chi2", or "rank" for Kendall and Kruskal-Wallis; "auto" takes the first
            from 350 view rows up.
        bins: The number of projection bins.
        top_share: The share of view rows, furthest along an anchor, whose survival ranks it.
        seed: The same seed gives the same tables.
        jobs: The most processes to use. By default, one for each core.
        device: "cpu" or "cuda".
        scheduler: The address of a Dask scheduler, which then runs the search, the folds and the resampling.
        sheet: The sheet to read, if `table` is a workbook.
        quiet: Whether to hide the progress bars.

    Raises:
        InputError: If the input can't be used. The message says why.
    """
    arguments = locals()
    settings = ExplainSettings(**{field.name: arguments[field.name] for field in fields(ExplainSettings)})
    return analyse(table, settings, Runtime(jobs, device, quiet, scheduler))
