"""A table with a row for each patient and landmark, whose new columns sum up the history until then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from anchormap.arrays import Indices, Mask, Vector
from anchormap.files.table import Table, is_among
from anchormap.histories.lines import HistoryColumns
from anchormap.histories.measures import Tracked
from anchormap.histories.readings import Readings
from anchormap.messages import InputError, listing
from anchormap.survival.design import read_strata
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import by_level, category_column
from anchormap.tables.ids import repeated_people

LANDMARK = "landmark"


@dataclass(frozen=True)
class Places:
    """Each row's `patient` and `landmark`."""

    patient: Indices
    landmark: Vector

    @classmethod
    def of(cls, landmarks: Sequence[float], counted: Sequence[Mask]) -> "Places":
        """The patients who are `counted` at each landmark, one patient's together."""
        patient, at = np.nonzero(np.column_stack(counted))
        return cls(patient, np.array(landmarks, float)[at])


@dataclass(frozen=True)
class History:
    """How a history becomes features. The last `recent` time before a landmark is recent, and `pace` is the usual time
    between a patient's lines. It `is_table` if the table's own rows are the history. `strata` are the user's, and
    the `unused` measures were there but are in no feature."""

    columns: HistoryColumns
    landmarks: tuple[float, ...]
    measures: tuple[Tracked, ...]
    recent: float
    pace: float
    is_table: bool
    strata: str | None
    unused: tuple[str, ...] = ()

    @property
    def owners(self) -> dict[str, str]:
        """Each summary's measure."""
        return {name: measure.coding.name for measure in self.measures for name in measure.names}

    @property
    def stratum_column(self) -> str | None:
        """Each of several landmarks has its own baseline hazard, and patients are compared only at one."""
        if len(self.landmarks) == 1:
            return self.strata
        return LANDMARK if self.strata is None else f"{self.strata} and {LANDMARK}"

    def _places(self, table: Table, places: Places) -> dict[str, pa.Array]:
        names = [f"{each:.15g}" for each in places.landmark]
        found = {LANDMARK: pa.array(names, pa.string())}
        if len(self.landmarks) > 1 and self.strata and (name := table.match(self.strata)):
            column = category_column(table, name)
            own = by_level(column.values[places.patient], np.array(column.levels, object), None)
            joined = [each and f"{each} at {time}" for each, time in zip(own, names, strict=True)]
            found[str(self.stratum_column)] = pa.array(joined, pa.string())
        return found

    def _summaries(self, measure: Tracked, readings: Readings, patients: int, places: Places) -> dict[str, pa.Array]:
        values = np.empty((len(measure.kinds), len(places.patient)))
        for landmark in np.unique(places.landmark):
            own, found = places.landmark == landmark, measure.summaries(readings, patients, landmark, self.recent)
            values[:, own] = np.array(list(found))[:, places.patient[own]]
        levels = np.array(measure.coding.levels or (), object)
        return {
            name: pa.array(by_level(own, levels, None), pa.string())
            if measure.is_category(kind)
            else pa.array(own, from_pandas=True)
            for kind, name, own in zip(measure.kinds, measure.names, values, strict=True)
        }

    def table(self, table: Table, readings: Mapping[str, Readings], places: Places) -> Table:
        """A measure without `readings` is done without. No summary is taken for a code of a gap."""
        made = self._places(table, places)
        for measure in (each for each in self.measures if each.coding.name in readings):
            made |= self._summaries(measure, readings[measure.coding.name], len(table), places)
        if taken := [name for name in made if table.match(name) is not None]:
            raise InputError(f"{table.name} has {listing(taken)}, and so has what is made of its history. Rename it.")
        own = table.take(places.patient)
        lacking = [name for name, measure in self.owners.items() if measure not in readings]
        without = [name for name in table.without if not any(is_among(m.coding.name, [name]) for m in self.measures)]
        real = (*own.real, *made)
        return replace(own, columns=own.columns | made, index=None, real=real, without=(*without, *lacking))

    def outcome(self, whole: Outcome, table: Table, places: Places, seen_until: Vector) -> Outcome:
        """That of the rows of such a `table`, from their landmarks on, for as long as they were under observation."""
        own, repeats = whole.take(places.patient), repeated_people(places.patient)
        own = replace(own.without(own.time > seen_until), time=np.minimum(own.time, seen_until))
        name = self.stratum_column if len(self.landmarks) > 1 and table.match(str(self.stratum_column)) else None
        codes = own.stratum if name is None else read_strata(table, name).values
        stratum = None if codes is None or np.ptp(codes) == 0 else np.unique(codes, return_inverse=True)[1]
        return Outcome(own.time - places.landmark, own.event, own.competing, None, own.weight, stratum, repeats)
