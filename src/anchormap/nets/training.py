"""Nets fitted to one part of a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from anchormap.arrays import Array
from anchormap.evaluation.resampling import Part
from anchormap.models.patients import Patients
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.nets.model import ImageNets, Nets
from anchormap.nets.search import Recipe, make_ensemble, search_nets
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.encoding import encode, input_codings

LEAST_COMPETING, COMPETING_NETS = 20, 12


@dataclass(frozen=True)
class NetLearner:
    """A search by the `recipe`, of which the best `size` nets are kept. Images' paths may be in an `image_column`."""

    recipe: Recipe
    size: int
    image_column: str | None = None

    def _competing(self, others: Outcome, part: Part, inputs: Array, runtime: Runtime) -> Ensemble:
        """Cox nets for the other causes. They are never explained, so the quick search will do."""
        nets: Sequence[Net | ConvNet] = ()
        if others.event[part.training].sum() >= LEAST_COMPETING and others.event[part.validating].any():
            recipe = Recipe("quick", seed=self.recipe.seed)
            nets = search_nets(inputs, others, part.training, part.validating, recipe, runtime).ranked[:COMPETING_NETS]
        return make_ensemble(nets, None, inputs, others, part.training, runtime.device)

    def __call__(self, patients: Patients, target: Target, part: Part, runtime: Runtime) -> Nets:
        codings = input_codings(patients.columns.values(), part.training) if patients.images is None else ()
        inputs = patients.matrix(codings, encode) if patients.images is None else patients.images
        recipe = replace(self.recipe, seed=self.recipe.seed * part.of + part.number)
        search = search_nets(inputs, target, part.training, part.validating, recipe, runtime)
        # Few image nets are trained, and some must be left over to see whether the findings come back.
        size = self.size if patients.images is None else min(self.size, -(-len(search.ranked) // 2))
        best, others = search.ranked[:size], search.ranked[size : 2 * size]
        ensemble = make_ensemble(best, search.cuts, inputs, target, part.training, runtime.device)
        if isinstance(target, Outcome) and target.competing.any():
            ensemble = replace(ensemble, competing=self._competing(target.other_causes, part, inputs, runtime))
        table = search.table.assign(explained=search.table.index < len(best))
        if patients.images is None:
            return Nets(codings, ensemble, others, table)
        return ImageNets((), ensemble, others, table, inputs.shape[1:], self.image_column)
