"""What a result keeps of its held-out rows, among its patients' own, so that it can be set against another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix
from anchormap.explaining.study import Study
from anchormap.messages import InputError, count, listing
from anchormap.models.resampling import share_axes
from anchormap.survival.outcome import Outcome
from anchormap.tables.ids import id_ranks, locate_ids, repeated_people

# So many people settle how alike two embeddings are, and their pairs still fit in memory.
MOST_EMBEDDED = 3_000
OUTCOME = {"time": "times", "status": "events", "entry": "times of entry", "weight": "weights"}


@dataclass(frozen=True)
class HeldOut:
    """`rows` has each one's `id`, its `turn` among that id's, its `place` in the result's rows, the `OUTCOME`, its
    `stratum`, its `fold`, the `axes` that it is embedded in, and its line of the `embedding` as `embedded`, or -1.
    `nuisance` has their levels, by column."""

    rows: pd.DataFrame
    nuisance: dict[str, Indices]
    embedding: Matrix

    def take(self, places: Indices) -> "HeldOut":
        nuisance = {name: levels[places] for name, levels in self.nuisance.items()}
        return HeldOut(self.rows.iloc[places].reset_index(drop=True), nuisance, self.embedding)

    def __getitem__(self, column: str) -> Indices:
        return self.rows[column].to_numpy()

    def outcome(self, stratum: Indices) -> Outcome:
        entry = self["entry"] if np.isfinite(self["entry"]).any() else None
        weight = self["weight"] if np.ptp(self["weight"]) else None
        status, person = self["status"], repeated_people(self["id"])
        return Outcome(self["time"], status == 1, status == 2, entry, weight, stratum, person)


def keep_held_out(study: Study) -> HeldOut | None:
    """Embeddings are kept of the people with the lowest hashes of their ids, so two results keep the same."""
    if study.cohort.outcome is None:
        return None
    cohort, fits, place = study.cohort, study.fitted.fits, np.sort(study.judge.rows)
    own, fold = study.judge.outcome.take(place), study.fitted.fold[place]
    rows = pd.DataFrame(
        {
            "id": cohort.ids[place],
            "place": place,
            "time": own.time,
            "status": (own.event + 2 * own.competing).astype(np.int8),
            "entry": -np.inf if own.entry is None else own.entry,
            "weight": own.weights,
            "stratum": 0 if own.stratum is None else own.stratum,
            "fold": fold,
            "axes": 0 if share_axes(fits) else fold,
        }
    ).iloc[np.lexsort((own.event, own.time, id_ranks(cohort.ids[place])))]
    rows = rows.assign(turn=rows.groupby("id", sort=False).cumcount(), embedded=-1).reset_index(drop=True)
    firsts = np.flatnonzero(rows["turn"] == 0)
    kept = firsts[np.argsort(pd.util.hash_array(rows["id"].to_numpy(object)[firsts]))[:MOST_EMBEDDED]]
    rows.loc[kept, "embedded"] = np.arange(len(kept))
    vectors = [fits[at].outputs.embedding[row] for at, row in rows.loc[kept, ["fold", "place"]].to_numpy()]
    # Folds' models may differ in width, and zeros change no distance.
    embedding = np.zeros((len(kept), max(map(len, vectors), default=0)), np.float32)
    for line, vector in zip(embedding, vectors, strict=True):
        line[: len(vector)] = vector
    nuisance = {column.name: column.values[rows["place"]].astype(np.int32) for column in cohort.nuisance}
    return HeldOut(rows, nuisance, embedding)


def _differs(first: HeldOut, second: HeldOut, column: str) -> Indices:
    """Weights count only against each other."""
    values = (own[column] / (own[column].mean() if column == "weight" else 1) for own in (first, second))
    return first["id"][~np.isclose(next(values), next(values), rtol=1e-6, atol=0)]


def joined(first: HeldOut, second: HeldOut, names: tuple[str, str]) -> tuple[HeldOut, HeldOut]:
    """The rows that both held out, in one order. Refuses results that tell different outcomes of them."""
    both = f"'{names[0]}' and '{names[1]}'"
    ours, theirs = (own.rows.groupby("id", sort=False).size() for own in (first, second))
    places = locate_ids(ours.index.to_numpy(object), theirs.index.to_numpy(object), *(f"'{name}'" for name in names))
    if (places < 0).all():
        raise InputError(
            f"{both} held out no id in common: one has '{ours.index[0]}', and the other '{theirs.index[0]}'. "
            "Run both on the same patients, with the same --id and any --split."
        )
    shared = ours[places >= 0]
    if len(odd := shared.index[shared.to_numpy() != theirs.to_numpy()[places[places >= 0]]]):
        raise InputError(
            f"{both} have different numbers of rows for {count(len(odd), 'id')} ({listing(odd, most=3)}). "
            "Run both on the same rows, with the same landmarks."
        )
    keys = [pd.MultiIndex.from_frame(own.rows[["id", "turn"]]) for own in (first, second)]
    places = keys[1].get_indexer(keys[0])
    first, second = first.take(np.flatnonzero(places >= 0)), second.take(places[places >= 0])
    for column, words in OUTCOME.items():
        if len(odd := pd.unique(_differs(first, second, column))):
            raise InputError(
                f"{both} have different outcomes: the {words} differ for {len(odd):,} of {count(len(shared), 'id')} "
                f"({listing(odd, most=3)}). Run both with the same --id, and the same outcome in the same unit."
            )
    return first, second
