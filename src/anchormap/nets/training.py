"""Nets fitted to one part of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from anchormap.arrays import Array, Vector
from anchormap.evaluation.resampling import Part
from anchormap.models.patients import Patients
from anchormap.models.weights import Ensemble
from anchormap.nets.bounds import net_bounds
from anchormap.nets.gaps import filled_inputs, net_filler
from anchormap.nets.model import ImageNets, Nets
from anchormap.nets.search import Recipe, search_nets
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Outcome, Target
from anchormap.survival.periods import period_weights
from anchormap.tables.encoding import input_codings

LEAST_COMPETING, COMPETING_NETS = 20, 12


@dataclass(frozen=True)
class NetLearner:
    """A search by the `recipe`, of which the best `size` nets are kept. Images' paths may be in an `image_column`.

    `periods` has the cuts of each part that gets a head for each period. Cox nets get their baselines when they are
    calibrated.
    """

    recipe: Recipe
    size: int
    image_column: str | None = None
    periods: Mapping[int, Vector] = field(default_factory=dict)

    def _competing(self, others: Outcome, part: Part, inputs: Array, runtime: Runtime) -> Ensemble:
        """Cox nets for the other causes. They are never explained, so the quick search will do."""
        if others.event[part.training].sum() < LEAST_COMPETING or not others.event[part.validating].any():
            return Ensemble(())
        recipe = Recipe("quick", "auto" if self.recipe.net == "auto" else "deepsurv", seed=self.recipe.seed)
        return Ensemble(
            search_nets(inputs, others, part.training, part.validating, recipe, runtime).ranked[:COMPETING_NETS]
        )

    def __call__(self, patients: Patients, target: Target, part: Part, runtime: Runtime) -> Nets:
        codings = input_codings(patients.columns.values(), part.training) if patients.images is None else ()
        filler = net_filler(patients, codings, part.training) if codings else None
        bounds = net_bounds(patients, codings, part.taught, target.person)
        inputs = filled_inputs(patients, codings, filler, bounds) if patients.images is None else patients.images
        periods = self.periods.get(part.number)
        recipe = replace(self.recipe, seed=self.recipe.seed * part.of + part.number, periods=periods)
        search = search_nets(inputs, target, part.training, part.validating, recipe, runtime)
        # Few image nets are trained, and some must be left over to see whether the findings come back.
        size = self.size if patients.images is None else min(self.size, -(-len(search.ranked) // 2))
        ensemble, others = Ensemble(search.ranked[:size], cuts=search.cuts), search.ranked[size : 2 * size]
        if not isinstance(target, Outcome):
            ensemble = replace(ensemble, classes=target.levels or ())
        elif periods is not None:
            ensemble = replace(ensemble, periods=periods, weights=period_weights(target.take(part.taught), periods))
        if isinstance(target, Outcome) and target.competing.any():
            ensemble = replace(ensemble, competing=self._competing(target.other_causes, part, inputs, runtime))
        table = search.table.assign(explained=search.table.index < len(ensemble.nets))
        if patients.images is None:
            return Nets(codings, ensemble, others, table, filler=filler, held=bounds)
        return ImageNets((), ensemble, others, table, inputs.shape[1:], self.image_column)
