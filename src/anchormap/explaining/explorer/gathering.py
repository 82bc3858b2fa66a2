"""What the explorer shows of each patient. All of it is private."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, sample
from anchormap.explaining.anchors.directions import RankedAnchors, held_out_projections
from anchormap.explaining.anchors.mixture import principal_components
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.cohort import GROUP, NUISANCE, STRATA, TEXT, Cohort
from anchormap.explaining.study import Study
from anchormap.messages import InputError
from anchormap.models.model import Answer
from anchormap.models.predictions import log_risk_of
from anchormap.models.resampling import share_axes
from anchormap.pages.printing import with_unit
from anchormap.tables.columns import Column
from anchormap.tables.features import Unusable, declared_column
from anchormap.tables.ids import id_ranks

# Together these keep a page under about 60 MB, which a phone still opens.
MOST_ROWS, MOST_CELLS, MOST_LEVELS = 100_000, 4_000_000, 1_000
# A small cohort has room for more components, which make its neighbours truer.
LEAST_COMPONENTS, MOST_COMPONENTS, COMPONENT_CELLS = 32, 256, 250_000
MOST_COLUMNS, MOST_LETTERS, MOST_PIXELS, MOST_TILES, IMAGE_SIDE = 300, 10_000_000, 10_000_000, 200_000, 64


@dataclass(frozen=True)
class Explored:
    """Some `rows` of a cohort, with their `id`, the `axes` that they are embedded in, whether that model is one
    that never saw them (`is_unseen`), and any `time`, `status`, `entry`, `weight`, `text` and line of `images`.

    Attributes:
        components: Their principal components within their own axes, in steps of one size.
        variances: For each set of axes, each component's share of the embedding's variance.
        columns: Each one's `name`, `group` and `levels`. Its `values` are a line of that matrix.
        tiles: Each item's vector that is most like each anchor, with its `row` here.
        about: The folds' names, the outcome's `origin` and `early`, and how many rows and columns there were.
    """

    rows: pd.DataFrame
    components: Array
    variances: Matrix
    columns: list[dict[str, object]]
    values: Matrix
    images: Array | None
    tiles: pd.DataFrame | None
    about: dict[str, object]


def components_of(embedding: Matrix, most: int) -> tuple[Array, Vector]:
    """The leading components in 16 bits, on one scale so that distances hold, and their shares of the variance."""
    steps, shares = np.zeros((len(embedding), most), np.int16), np.zeros(most)
    scores = principal_components(embedding, most)
    if scores.any():
        steps[:, : scores.shape[1]] = np.round(scores / np.abs(scores).max() * np.iinfo(np.int16).max)
        some = sample(np.arange(len(embedding)), 2_000, seed=1)
        shares[: scores.shape[1]] = scores[some].var(axis=0) / (embedding[some].var(axis=0).sum() or 1)
    return steps, shares


def _table_columns(cohort: Cohort) -> Iterator[Column]:
    """The features, and the columns with another role, such as a site. Those come first, as they are few."""
    hidden = {cohort.id_column, cohort.table.item_column, *cohort.outcome_columns}
    for name, why in cohort.features.left_out.items():
        if name not in hidden and name in cohort.table.columns and why not in (TEXT, *Answer, *Unusable):
            # The run never read this column, so a fault in it must not end the run.
            with suppress(InputError):
                is_category = why in (GROUP, NUISANCE, STRATA)
                yield declared_column(cohort.table, name, cohort.dictionary, is_category=is_category)
    yield from cohort.features.columns


def _likenesses(study: Study, ranked: RankedAnchors) -> Matrix:
    """The curves of one split count its anchor rows, each of which pulls its own group's direction toward itself."""
    (fit, *others), own = study.fitted.fits, ranked.sets[0]
    if others or fit.part.is_own or all(anchor.kind == "cluster" for anchor in own.anchors):
        return ranked.projections
    outputs = fit.outputs if own.eraser is None else replace(fit.outputs, embedding=own.eraser(fit.outputs.embedding))
    fit = replace(fit, part=replace(fit.part, view_rows=fit.part.anchor_rows), outputs=outputs)
    return held_out_projections(fit, own, id_ranks(study.cohort.ids), seed=study.seed)


def _model_columns(study: Study, ranked: RankedAnchors, rows: Indices) -> Iterator[tuple[str, Vector]]:
    view = study.view
    if isinstance(view, SurvivalView) and view.curves is not None:
        risks = 1 - view.curves.survival(rows, np.array(view.horizons))
        for time, risk in zip(view.horizons, risks.T, strict=True):
            yield f"Predicted risk by {with_unit(time, study.cohort.time_unit)}", risk
    if (log_risk := log_risk_of(study.fitted.predictions, rows)) is not None:
        yield "Log risk", log_risk
    likenesses = _likenesses(study, ranked)
    yield from ((f"Likeness to {name}", likenesses[rows, at]) for name, at in ranked.shown.items())


def _columns(study: Study, ranked: RankedAnchors, rows: Indices) -> tuple[list[Column], list[str], bool]:
    """The columns of these rows, the group of each, and whether the table has more."""
    cohort, most = study.cohort, min(MOST_COLUMNS, MOST_CELLS // len(rows))
    # A column with a level for most rows holds names or notes, which describe no group.
    usable = (each for each in _table_columns(cohort) if len(each.levels or ()) <= min(MOST_LEVELS, len(rows) / 2))
    table = [each.take(rows) for each in islice(usable, most + 1)]
    table = [replace(c, levels=("0", "1")) if c.levels is None and c.is_flag else c for c in table]
    model = [Column(name, name, values) for name, values in _model_columns(study, ranked, rows)]
    if isinstance(target := cohort.target, Column):
        outcome = [target.take(rows)]
    else:
        status = np.where(target.known, target.event + 2 * target.competing, np.nan)[rows]
        levels = ("censored", "event", "competing event")[: 2 + int(target.competing.any())]
        outcome = [Column("status", "Outcome", status, levels), Column("time", "Follow-up", target.time[rows])]
    groups = {"Model": model, "Outcome": outcome, "Table": table[:most]}
    return [c for own in groups.values() for c in own], [g for g, own in groups.items() for _ in own], len(table) > most


def _thumbnails(images: Array, rows: Indices) -> tuple[Array, Indices]:
    """Small copies in bytes, of as many rows as there is room for, and each row's line of them or -1."""
    step = -(-max(images.shape[1:3]) // IMAGE_SIDE)
    small, line = images[:, ::step, ::step, :3], np.full(len(rows), -1)
    kept = sample(np.arange(len(rows)), MOST_PIXELS // small[0].size, seed=0)
    line[kept], own = np.arange(len(kept)), np.asarray(small[rows[kept]], np.float32)
    return np.round((own - own.min()) * (255 / (np.ptp(own) or 1))).astype(np.uint8), line


def _tiles(furthest: pd.DataFrame, rows: Indices, ranked: RankedAnchors) -> pd.DataFrame:
    own = furthest[(furthest["end"] == "high") & furthest["anchor"].isin(ranked.shown)].drop(columns=["id", "end"])
    own = own.assign(row=pd.Index(rows).get_indexer(own["row"])).sort_values("row", kind="stable")
    return own[own["row"] >= 0].head(MOST_TILES).reset_index(drop=True)


def gather(
    study: Study, ranked: RankedAnchors, texts: Array | None, furthest: pd.DataFrame | None, *, has_images: bool
) -> Explored:
    """One model's axes hold everybody, unless each fold's model embedded only its own rows: then each has a map."""
    cohort, fits = study.cohort, study.fitted.fits
    (every,) = cohort.input.first_rows({"": cohort.order}).values()
    rows, is_apart = sample(every, MOST_ROWS, seed=study.seed), fits[0].part.is_apart
    fold = study.fitted.fold[rows]
    axes = fold if is_apart else np.zeros_like(fold)
    width = int(np.clip(COMPONENT_CELLS // len(rows), LEAST_COMPONENTS, MOST_COMPONENTS))
    components, variances = np.zeros((len(rows), width), np.int16), np.zeros((axes.max() + 1, width))
    for at in np.unique(axes):
        components[axes == at], variances[at] = components_of(fits[at].outputs.embedding[rows[axes == at]], width)
    is_unseen = np.isin(rows, cohort.tested) & ((fold == axes) | share_axes(fits))
    lines = pd.DataFrame({"id": cohort.ids[rows], "axes": axes, "is_unseen": is_unseen})
    columns, groups, is_cut = _columns(study, ranked, rows)
    about: dict[str, object] = {"rows": len(every), "is_cut": is_cut, "folds": list(cohort.folds.names or ())}
    if (outcome := cohort.outcome) is not None:
        own = outcome.take(rows)
        lines = lines.assign(time=own.time, status=(own.event + 2 * own.competing).astype(np.int8))
        lines = lines.assign(
            **{n: each for n, each in (("entry", own.entry), ("weight", own.weight)) if each is not None}
        )
        about |= {name: float(at) for name, at in (("origin", own.origin), ("early", own.early)) if np.isfinite(at)}
    if texts is not None:
        most = MOST_LETTERS // len(rows)
        lines["text"] = np.array([text[:most] + "…" * (len(text) > most) for text in texts[rows]], object)
    images = None
    if has_images and cohort.input.array is not None:
        images, lines["image"] = _thumbnails(cohort.input.array, rows)
    return Explored(
        lines,
        components[:, : max(2, int(variances.any(axis=0).sum()))],
        variances,
        [{"name": c.label, "group": group, "levels": c.levels} for c, group in zip(columns, groups, strict=True)],
        np.array([each.values for each in columns], np.float32),
        images,
        None if furthest is None else _tiles(furthest, rows, ranked),
        about,
    )
