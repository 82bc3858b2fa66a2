"""Summaries against pandas, and which readings are wild."""

import numpy as np
import pandas as pd
import pytest

from anchormap.explaining.histories.landmarks import OF_NUMBERS, Readings, Summaries, usual_range


def test_summaries_equal_a_direct_computation_in_any_order_and_with_copies(rng):
    lines = pd.DataFrame(
        {"patient": rng.integers(1, 40, 200), "time": rng.integers(0, 12, 200), "value": rng.normal(size=200)}
    )
    given = pd.concat([lines, lines.head(50), lines.head(9).assign(value=np.nan)]).sample(frac=1, random_state=0)
    readings = Readings.of(given["patient"].to_numpy(), given["time"].to_numpy(float), given["value"].to_numpy())
    ours = Summaries(readings.until(8), 42, recently=6)

    def direct(own):
        values, recent = own["value"], own.query("time > 6")["value"]
        rise = np.polyfit(own["time"], values, 1)[0] if len(own) > 1 else np.nan
        ends = values.min(), values.max(), values.mean(), recent.mean() if len(recent) else values.iloc[-1]
        return pd.Series([values.iloc[-1], rise, *ends, values.iloc[0], values.std(), len(own)], OF_NUMBERS)

    moments = lines.query("time <= 8").groupby(["patient", "time"], as_index=False).mean()
    expected = moments.groupby("patient")[["time", "value"]].apply(direct).reindex(range(42)).fillna({"count": 0})
    for kind in OF_NUMBERS:
        assert ours.of(kind) == pytest.approx(expected[kind].to_numpy(), nan_ok=True), kind


def test_nobody_with_a_reading_gives_gaps():
    none = Summaries(Readings.of(np.zeros(0, int), np.zeros(0), np.zeros(0)), 2)
    assert [kind for kind in OF_NUMBERS if not np.isnan(none.of(kind)).all()] == ["count"]


@pytest.mark.parametrize(
    ("draw", "wild"),
    [
        (lambda rng: rng.normal(7.4, 0.07, 5_000), [0, 1, 74, 735]),
        (lambda rng: rng.normal(120, 20, 5_000), [1_200]),
        (lambda rng: rng.lognormal(3.7, 1.5, 5_000), [-9_999]),
        (lambda rng: rng.normal(2, 1, 5_000), [-99, 9_999]),
        (lambda rng: rng.lognormal(4, 1, 5_000) * (rng.random(5_000) > 0.2), [99_999]),
        (lambda rng: 1.0 * (rng.random(5_000) < 0.01), []),
    ],
)
def test_real_tails_are_usual_and_errors_are_wild(rng, draw, wild):
    real = draw(rng)
    low, high = usual_range(np.r_[real, np.repeat(wild, 25)])
    assert low <= real.min() <= real.max() <= high
    assert [each for each in wild if low <= each <= high] == []
