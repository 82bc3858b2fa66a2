"""An embedding that came without predictions: whether it gets a head, that head's folds, and what is said of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anchormap.arrays import Array, Indices
from anchormap.catalogue.codes import Code
from anchormap.explaining.fold_models import given_models
from anchormap.explaining.settings import CohortSettings
from anchormap.explaining.summary import ExplainSummary
from anchormap.messages import Notice, count, listing
from anchormap.models.resampling import LEAST, Folds, Part, Role, split_rows, units_of
from anchormap.models.ridge_head import INNER_FOLDS, level_folds
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column

# With fewer, each of five folds has under two events to be judged by.
LEAST_EVENTS = 10
# One of three folds is about the usual share of test rows.
SPLIT_FOLDS = 3

FROZEN = Notice(
    Code.READY,
    "The embedding was made elsewhere. Its model must never have learned from these rows' outcomes, or the head's "
    "figures flatter it.",
)


class HeadSplit(NamedTuple):
    """Each row's role, and the folds. There are none if there is no head."""

    roles: Indices
    folds: Folds | None = None
    notices: tuple[Notice, ...] = ()


def is_held_out(nuisance: Column, folds: Folds) -> bool:
    """Whether no model learned from a level that it is judged on."""
    return not any(np.isin(nuisance.values[part.taught], nuisance.values[part.view_rows]).any() for part in folds.parts)


def split_for_head(
    given: Indices, ids: Array, order: Indices, target: Target, nuisance: Column | None, settings: CohortSettings
) -> HeadSplit:
    """Where rows can't teach a head, the embedding is explained without one."""
    if not settings.is_frozen:
        return HeadSplit(given)
    if not isinstance(target, Outcome):
        message = "A head is fitted for survival only. To have classes' predictions judged, give --probabilities."
        return HeadSplit(given, None, (Notice(Code.NO_HEAD, message),))
    is_given = settings.split is not None or settings.test is not None
    taught = target.take((given <= Role.VALIDATION) | (not is_given))
    if taught.people < (least := LEAST[Role.TRAIN][0]) or taught.events < LEAST_EVENTS:
        had = f"{count(taught.people, 'training row')} with {count(taught.events, 'event')}"
        message = f"The embedding has no head. That takes {least} rows with {LEAST_EVENTS} events, and there are {had}."
        return HeadSplit(given, None, (Notice(Code.NO_HEAD, message),))
    roles, fold = given if is_given else np.full(len(ids), Role.ANY), None
    if nuisance is not None and not is_given:
        most = SPLIT_FOLDS if settings.folds == 1 else settings.folds or settings.work.folds
        fold = level_folds(most, nuisance.values.astype(int), units_of(ids, target), target.event)
    if fold is not None and settings.folds == 1:
        roles, fold = np.where(fold == fold.max(), Role.TEST, Role.TRAIN), None
    if fold is None:
        roles, folds = split_rows(
            roles, ids, order, target, folds=settings.folds, is_split=False, effort=settings.work, seed=settings.seed
        )
    else:
        known, parts = order[target.known[order]], range(fold.max() + 1)
        learned = (Part(own := known[fold[known] != at], own[:0], own, order[fold[order] == at]) for at in parts)
        roles = np.full(len(ids), Role.VIEW)
        folds = Folds([replace(part, number=at, of=len(parts)) for at, part in enumerate(learned)], fold)
    if nuisance is None or is_held_out(nuisance, folds):
        return HeadSplit(roles, folds)
    reason = "Your split parts them" if is_given else "They are too few or too uneven in events to make folds of"
    message = (
        f"The levels of '{nuisance.name}' were not held out from the head. {reason}. So its concordance may partly be "
        "that of telling them apart."
    )
    return HeadSplit(roles, folds, (Notice(Code.SHARED_LEVELS, message),))


def split_for_fold_heads(roles: Indices, folds: Folds, target: Target, settings: CohortSettings) -> HeadSplit:
    """Each of a user's folds gets a head, from the other folds' rows in its own model's axes."""
    models = given_models(settings.model)
    if not isinstance(target, Outcome) or not all(getattr(model, "is_frozen", False) for model in models):
        return HeadSplit(roles)
    if len(models) == 1:
        message = "No head was fitted: each fold has its own axes, and no other rows in them. Give --log-risk."
        return HeadSplit(roles, None, (Notice(Code.NO_HEAD, message),))
    parts = [replace(part, training=part.anchor_rows[target.known[part.anchor_rows]]) for part in folds.parts]
    taught = [target.take(part.training) for part in parts]
    if any(own.people < LEAST[Role.TRAIN][0] or own.events < LEAST_EVENTS for own in taught):
        message = (
            f"No head was fitted: that takes {LEAST[Role.TRAIN][0]} rows with {LEAST_EVENTS} events beside each fold."
        )
        return HeadSplit(roles, None, (Notice(Code.NO_HEAD, message),))
    return HeadSplit(roles, replace(folds, parts=parts))


def head_methods(summary: ExplainSummary) -> str:
    head, folds = summary["head"], summary["folds"]
    penalties = listing((f"{each:g}" for each in head["penalties"]), most=folds, quote=False)
    is_frozen = not summary["settings"].get("fold_column")
    which = "a frozen" if is_frozen else "each fold's"
    said = {
        f"We analysed {which} {summary['embedding_width']}-dimensional embedding, and fitted a head on it: a ridge "
        "Cox regression of its standardised dimensions, with Efron's ties.": True,
        f"The penalty ({penalties}) was chosen by the held-out partial likelihood, in up to {INNER_FOLDS} folds within "
        f"the training rows{' of each fold' * (folds > 1)}.": True,
        f"The rows were divided into {folds} folds. Each row's risk and projections came from the head and the anchor "
        "directions of the other folds, and concordance was taken within folds. New rows get the mean of the folds' "
        "heads.": folds > 1 and is_frozen,
        f"Each level of '{head['held_out']}' was held out whole.": head["held_out"] is not None,
    }
    return " ".join(sentence for sentence, holds in said.items() if holds)
