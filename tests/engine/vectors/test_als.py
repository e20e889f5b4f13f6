import numpy as np
import pytest
from scipy.sparse import csr_matrix

from stream_rec.engine.vectors import als
from stream_rec.threads import ONE_CORE, Cores

USERS, ITEMS, FACTORS = 300, 40, 6


@pytest.fixture
def strengths():
    """Of both signs, with a user and an item that have none."""
    random = np.random.default_rng(0)
    dense = random.uniform(-0.5, 1.5, (USERS, ITEMS)) * (random.random((USERS, ITEMS)) < 0.2)
    dense[7] = dense[:, 3] = 0
    return dense.astype(np.float32)


@pytest.fixture
def start():
    return np.random.default_rng(1).standard_normal((ITEMS, FACTORS), np.float32)


def solved(dense, others):
    """The textbook half of a sweep: one dense system for each row."""
    rows = []
    for row in dense:
        weighted = others.T * (1 + als.CONFIDENCE * np.abs(row))
        rows.append(np.linalg.solve(weighted @ others + als.RIDGE * np.eye(FACTORS), weighted @ (row > 0)))
    return np.array(rows)


def test_sweeps_agree_with_the_exact_solutions(strengths, start):
    exact = start.astype(np.float64)
    for _ in range(5):
        exact = solved(strengths.T, solved(strengths, exact))
    found = als.improved(start, csr_matrix(strengths), 5, ONE_CORE)
    assert np.linalg.norm(found - exact) < 0.03 * np.linalg.norm(exact)


def test_neither_the_cores_nor_the_room_for_users_changes_a_bit(strengths, start, monkeypatch):
    matrix = csr_matrix(strengths)
    whole = als.improved(start, matrix, 3, ONE_CORE)
    for name, value in {"BLOCK_CELLS": 50, "GROUP_CELLS": 300, "GROUP_CELLS_PER_ITEM": 1}.items():
        monkeypatch.setattr(als, name, value)
    grouped = als.improved(start, matrix, 3, ONE_CORE)
    assert np.allclose(grouped, whole, atol=2e-3)
    assert np.array_equal(als.improved(start, matrix, 3, Cores(3)), grouped)
    monkeypatch.setattr(als, "MAX_KEPT_BYTES", 100 * FACTORS * 4)
    assert np.array_equal(als.improved(start, matrix, 3, Cores(2)), grouped)


def test_an_item_that_starts_at_zero_gets_its_vector_in_one_sweep(strengths, start):
    settled = als.improved(start, csr_matrix(strengths), 20, ONE_CORE)
    again = als.improved(np.vstack([0 * settled[:1], settled[1:]]), csr_matrix(strengths), 1, ONE_CORE)
    assert again[0] @ settled[0] > 0.5 * np.linalg.norm(again[0]) * np.linalg.norm(settled[0]) > 0
