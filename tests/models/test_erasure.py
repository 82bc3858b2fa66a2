import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser

from anchormap.models.erasure import fit_eraser, indicators


def with_sites(rows, width, sites, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.integers(sites, size=rows)
    return (rng.normal(size=(rows, width)) + rng.normal(size=(sites, width))[site]) * rng.uniform(1, 5, width), site


@pytest.mark.parametrize(("rows", "width", "sites"), [(400, 12, 2), (400, 30, 8), (60, 100, 5)])
def test_erasing_equals_the_concept_erasure_package_on_new_rows(rows, width, sites):
    embedding, site = with_sites(2 * rows, width, sites)
    theirs = LeaceEraser.fit(torch.tensor(embedding[:rows]), torch.tensor(np.eye(sites)[site[:rows]]))
    ours = fit_eraser(embedding[:rows], site[:rows])
    np.testing.assert_allclose(ours(embedding), theirs(torch.tensor(embedding)), atol=1e-8)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_every_level_of_two_columns_gets_the_same_mean_in_any_unit(unit):
    embedding, site = with_sites(300, 20, 6)
    levels = np.column_stack([site, np.where(embedding[:, 0] > 0, np.nan, 1)])
    eraser = fit_eraser(embedding * unit, levels)
    np.testing.assert_allclose(indicators(levels).T @ (eraser(embedding * unit) - eraser.center) / unit, 0, atol=1e-8)
    assert len(eraser.writes) == 6


def test_one_level_or_a_constant_embedding_is_left_as_it_is():
    embedding, site = with_sites(50, 4, 3)
    np.testing.assert_array_equal(fit_eraser(embedding, 0 * site)(embedding), embedding)
    np.testing.assert_array_equal(fit_eraser(0 * embedding, site)(embedding), embedding)
