"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008), a block of users at a time.

A cell with the value v has the confidence 1 + CONFIDENCE |v| that it is wanted (v > 0) or is not. A sweep
solves for the users and then for the items, both by conjugate gradients (Takács, Pilászy and Tikk, 2011).

It works in coordinates in which Y'Y + RIDGE of the item vectors Y is the identity. A user's step then costs
only as much as they have items. The items take their steps all at once, each step in one pass over the users,
so the matrix is never transposed, and the users' vectors need not all be in memory.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.batches import cuts
from stream_rec.threads import Cores

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CONFIDENCE = 4.0
RIDGE = 10.0
USER_STEPS = 3
ITEM_STEPS = 2
MAX_KEPT_BYTES = 512 << 20  # of users' vectors between the passes of a sweep. The others are solved for again
BLOCK_CELLS = 1 << 15
# A group of users is one core's job. It fills sums of (items, factors), so it must have many cells an item.
GROUP_CELLS, GROUP_CELLS_PER_ITEM = 1 << 20, 32
_LINE_BYTES = 64
_SOLVED = 1e-4  # the share of a user's squared residual that may remain


class _Rows(NamedTuple):
    """Some rows of a CSR matrix: user u has the items and values from `starts[u]` up to `starts[u + 1]`."""

    starts: np.ndarray
    items: np.ndarray
    values: np.ndarray


class _Group:
    """Some users during one sweep, in which the items' `vectors` are whitened."""

    def __init__(self, blocks: list[_Rows], vectors: np.ndarray, keep: bool) -> None:
        self._blocks, self._vectors, self._keep = blocks, vectors, keep
        self._kept: list[np.ndarray] = []

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """What these users' cells add to each item's residual, and X'X of their vectors."""
        sums, gram = _zeros_like(self._vectors), np.zeros((self._vectors.shape[1],) * 2)
        for rows, users in self._solved():
            _add_pulls(rows, users, self._vectors, True, sums)
            gram += users.T @ users
        return sums, gram

    def changes(self, directions: np.ndarray) -> np.ndarray:
        """How those sums change if each item moves by its row of `directions`."""
        sums = _zeros_like(directions)
        for rows, users in self._solved():
            _add_pulls(rows, users, directions, False, sums)
        return sums

    def _solved(self) -> Iterator[tuple[_Rows, np.ndarray]]:
        for at, rows in enumerate(self._blocks):
            users = self._kept[at] if at < len(self._kept) else _solve_users(rows, self._vectors)
            if self._keep and at == len(self._kept):
                self._kept.append(users)
            yield rows, users


def improved(vectors: np.ndarray, matrix: "csr_matrix", sweeps: int, cores: Cores) -> np.ndarray:
    """The (items, factors) float32 `vectors` after these sweeps over a float32 users x items matrix.

    The result is the same to the bit on any number of cores, since the data alone decides the groups.
    """
    bounds = cuts(matrix.indptr, max(GROUP_CELLS, GROUP_CELLS_PER_ITEM * len(vectors)))
    blocks = [_blocks(matrix, matrix.indptr[begin : end + 1]) for begin, end in pairwise(bounds)]
    kept = bounds[1:] * vectors[0].nbytes <= MAX_KEPT_BYTES
    for _ in range(sweeps):
        variances, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
        variances = np.maximum(variances, 0) + RIDGE
        vectors = np.matmul(vectors, (axes / np.sqrt(variances)).astype(np.float32), out=_zeros_like(vectors))
        groups = [_Group(own, vectors, keep) for own, keep in zip(blocks, kept, strict=True)]
        vectors = vectors + _item_moves(groups, vectors, RIDGE * variances, cores)
        vectors = vectors @ (axes * np.sqrt(variances)).T.astype(np.float32)
    return vectors


def _zeros_like(vectors: np.ndarray) -> np.ndarray:
    """Starting on a cache line, which numpy's own do not. The kernels read such rows up to a third faster."""
    room = np.zeros(vectors.size + _LINE_BYTES // 4, np.float32)
    return room[-room.ctypes.data % _LINE_BYTES // 4 :][: vectors.size].reshape(vectors.shape)


def _blocks(matrix: "csr_matrix", starts: np.ndarray) -> list[_Rows]:
    bounds = pairwise(cuts(starts, BLOCK_CELLS))
    return [_Rows(starts[begin : end + 1], matrix.indices, matrix.data) for begin, end in bounds]


def _item_moves(groups: list[_Group], vectors: np.ndarray, ridge: np.ndarray, cores: Cores) -> np.ndarray:
    """Conjugate gradients for every item, preconditioned by the part of the system that all of them share."""
    residuals, shared = np.zeros_like(vectors), np.diag(ridge)
    for sums, gram in cores.map(_Group.slopes, groups):
        residuals += sums
        shared += gram
    shared, inverse = shared.astype(np.float32), np.linalg.inv(shared).astype(np.float32)
    residuals -= vectors @ shared
    moves, directions = np.zeros_like(vectors), _zeros_like(vectors)
    sizes = np.ones((len(vectors), 1), np.float32)
    for _ in range(ITEM_STEPS):
        scaled = residuals @ inverse
        sizes, earlier = _row_dots(residuals, scaled), sizes
        directions *= sizes / earlier
        directions += scaled
        pushed = np.matmul(directions, shared, out=scaled)
        for sums in cores.map(partial(_Group.changes, directions=directions), groups):
            pushed -= sums
        steps = sizes / _row_dots(directions, pushed)
        moves += steps * directions
        residuals -= steps * pushed
    return moves


def _row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(rows, 1), and never 0, which an item that has nowhere to move would divide by."""
    return np.maximum(np.einsum("ij,ij->i", a, b), np.float32(1e-30))[:, None]


@kernel(fastmath=True, nogil=True, error_model="numpy")
def _solve_users(rows: _Rows, vectors: np.ndarray) -> np.ndarray:
    """(users, factors): x for which (I + Y'(C - I)Y) x = Y'Cp, with Y the user's rows of `vectors`."""
    users = np.zeros((len(rows.starts) - 1, vectors.shape[1]), np.float32)
    scratch, amounts = np.empty((3, vectors.shape[1]), np.float32), _room_for_a_row(rows)
    for user in range(len(users)):
        own = slice(rows.starts[user], rows.starts[user + 1])
        _solve_user(vectors, rows.items[own], rows.values[own], users[user], scratch, amounts)
    return users


@kernel(fastmath=True, error_model="numpy", allocates=False)
def _solve_user(
    vectors: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    user: np.ndarray,
    scratch: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """Fill `user`, which starts as 0. `scratch` is (3, factors)."""
    residual, direction, pushed = scratch[0], scratch[1], scratch[2]
    for at in range(len(items)):
        amounts[at] = _wanted(values[at])
    for d in range(len(user)):
        residual[d] = 0
    _add_rows(vectors, items, amounts, residual)
    size = np.float32(0)
    for d in range(len(user)):
        direction[d] = residual[d]
        size += residual[d] * residual[d]
    enough = np.float32(_SOLVED) * size
    for steps_left in range(USER_STEPS - 1, -1, -1):
        if size <= enough:
            return
        _dot_rows(vectors, items, direction, amounts)
        curvature = np.float32(0)
        for at in range(len(items)):
            curvature += _extra(values[at]) * amounts[at] * amounts[at]
            amounts[at] *= _extra(values[at])
        for d in range(len(user)):
            pushed[d] = direction[d]
            curvature += direction[d] * direction[d]
        step = size / curvature
        for d in range(len(user)):
            user[d] += step * direction[d]
        if steps_left:
            _add_rows(vectors, items, amounts, pushed)
            earlier, size = size, np.float32(0)
            for d in range(len(user)):
                residual[d] -= step * pushed[d]
                size += residual[d] * residual[d]
            for d in range(len(user)):
                direction[d] = residual[d] + size / earlier * direction[d]


@kernel(fastmath=True, nogil=True)
def _add_pulls(rows: _Rows, users: np.ndarray, vectors: np.ndarray, wanting: bool, sums: np.ndarray) -> None:
    """Add (cp - (c - 1) x.y) x to the item's row of `sums` for each cell, with cp only if `wanting`."""
    amounts = _room_for_a_row(rows)
    for user in range(len(users)):
        begin, end = rows.starts[user], rows.starts[user + 1]
        _dot_rows(vectors, rows.items[begin:end], users[user], amounts)
        for at in range(begin, end):
            value, item = rows.values[at], np.uint32(rows.items[at])
            pull = (_wanted(value) if wanting else np.float32(0)) - _extra(value) * amounts[at - begin]
            for d in range(users.shape[1]):
                sums[item, d] += pull * users[user, d]


@kernel(inline="always")
def _extra(value: np.float32) -> np.float32:
    """c - 1: by how much a cell's confidence exceeds that of an empty one."""
    return np.float32(CONFIDENCE) * abs(value)


@kernel(inline="always")
def _wanted(value: np.float32) -> np.float32:
    """cp: the confidence of a cell that is wanted, and else 0."""
    return np.float32(1) + _extra(value) if value > 0 else np.float32(0)


@kernel
def _room_for_a_row(rows: _Rows) -> np.ndarray:
    """A float32 for each cell of the longest row, and three to spare."""
    longest = 0
    for user in range(len(rows.starts) - 1):
        longest = max(longest, rows.starts[user + 1] - rows.starts[user])
    return np.empty(longest + 3, np.float32)


@kernel(inline="always")
def _four(items: np.ndarray, at: int) -> tuple[np.uint32, ...]:
    """The items from `at` on, padded with the last. Four at a time keep the processor from waiting."""
    last = len(items) - 1
    second, third, fourth = items[min(at + 1, last)], items[min(at + 2, last)], items[min(at + 3, last)]
    return np.uint32(items[at]), np.uint32(second), np.uint32(third), np.uint32(fourth)


@kernel(fastmath=True, allocates=False)
def _dot_rows(vectors: np.ndarray, items: np.ndarray, other: np.ndarray, products: np.ndarray) -> None:
    """Fill `products` with `vectors[items] @ other`."""
    for at in range(0, len(items), 4):
        a, b, c, e = _four(items, at)
        sum_a = sum_b = sum_c = sum_e = np.float32(0)
        for d in range(len(other)):
            sum_a += other[d] * vectors[a, d]
            sum_b += other[d] * vectors[b, d]
            sum_c += other[d] * vectors[c, d]
            sum_e += other[d] * vectors[e, d]
        products[at], products[at + 1], products[at + 2], products[at + 3] = sum_a, sum_b, sum_c, sum_e


@kernel(fastmath=True, allocates=False)
def _add_rows(vectors: np.ndarray, items: np.ndarray, amounts: np.ndarray, total: np.ndarray) -> None:
    """Add `amounts @ vectors[items]` to `total`."""
    amounts[len(items)] = amounts[len(items) + 1] = amounts[len(items) + 2] = 0
    for at in range(0, len(items), 4):
        a, b, c, e = _four(items, at)
        of_a, of_b, of_c, of_e = amounts[at], amounts[at + 1], amounts[at + 2], amounts[at + 3]
        for d in range(len(total)):
            total[d] += (
                of_a * vectors[a, d] + of_b * vectors[b, d] + of_c * vectors[c, d] + of_e * vectors[e, d]
            )
