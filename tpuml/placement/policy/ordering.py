"""The order in which macros are placed, and how strongly each is tied to those before it."""

import heapq
from collections import defaultdict

import numpy as np
from scipy import sparse

from tpuml.placement.macros.netlist import Macros

_LARGEST_CLIQUE = 64
_BULK = 0.1
"""How much a macro's area counts in the order, beside its ties to those already placed."""


def incidence(macros: Macros) -> sparse.csr_array:
    """Nets by macros: 1 where the macro has a pin on the net."""
    shape = len(macros.weight), len(macros.size)
    return sparse.csr_array((np.ones(len(macros.macro)), (macros.net, macros.macro)), shape=shape).sign()


def ties(macros: Macros) -> sparse.csr_array:
    """Macros by macros: each net's weight, shared among the other macros on it. Very large nets are left out."""
    on_net = incidence(macros)
    degree = on_net.sum(axis=1)
    share = macros.weight / np.maximum(degree - 1, 1)
    on_net = on_net[degree <= _LARGEST_CLIQUE]
    share = share[degree <= _LARGEST_CLIQUE]
    tied = (on_net.T @ (on_net * share[:, None])).tocsr()
    return tied - sparse.diags_array(tied.diagonal()).tocsr()


def paper_order(macros: Macros) -> np.ndarray:
    """ChiPFormer's, which depends on the unit: the macro on most nets, then by area, nets and neighbours so far."""
    net_bonus, number_bonus = macros.order_bonus
    on_net = incidence(macros)
    nets = macros.weight @ on_net
    by_macro = on_net.T.tocsr()
    merit = macros.size.prod(axis=1) + net_bonus * nets
    order = [int(nets.argmax())]
    for _ in range(len(merit) - 1):
        merit[np.unique(on_net[by_macro[[order[-1]]].indices].indices)] += 1
        merit[order[-1]] = -np.inf
        order.append(int((merit + number_bonus * macros.number).argmax()))
    return np.array(order)


def growth_order(macros: Macros, tied: sparse.csr_array) -> np.ndarray:
    """Grow from the most connected macro, taking next the one that is large and most tied to those placed."""
    area = macros.size.prod(axis=1) / macros.canvas.prod()
    total = np.bincount(macros.macro, macros.weight[macros.net], len(area))
    typical = np.median(total[total > 0]) if total.any() else 1.0
    # Macros large enough to be crowded out go early, whatever their ties.
    head_start = _BULK * typical * (area / 0.003) ** 2
    attached = np.bincount(macros.macro, (macros.weight * np.isfinite(macros.box[:, 0]))[macros.net], len(area))
    order: list[int] = []
    merit = attached + head_start + 1e-3 * total
    for _ in area:
        order.append(int(merit.argmax()))
        row = slice(tied.indptr[order[-1]], tied.indptr[order[-1] + 1])
        merit[tied.indices[row]] += tied.data[row]
        merit[order[-1]] = -np.inf
    return np.array(order)


def indirect_ties(tied: sparse.csr_array, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For each step, the earlier steps that it is tied to through macros still to come, and how strongly.

    Rows and columns of `tied` are steps. Later macros are eliminated one by one, as in Gaussian elimination, keeping
    the strongest ties of each.
    """
    count = tied.shape[0]
    lower = sparse.tril(tied, -1).tocoo()
    direct: list[dict[int, float]] = [{} for _ in range(count)]
    for step, earlier, weight in zip(lower.row.tolist(), lower.col.tolist(), lower.data.tolist(), strict=True):
        direct[step][earlier] = weight
    through: list[dict[int, float]] = [defaultdict(float) for _ in range(count)]
    steps = np.zeros((count, most), np.int32)
    weights = np.zeros((count, most))
    for step in reversed(range(count)):
        for slot, tie in enumerate(heapq.nlargest(most, through[step].items(), key=lambda tie: tie[1])):
            steps[step, slot], weights[step, slot] = tie
        for earlier, weight in direct[step].items():
            through[step][earlier] += weight
        total = sum(through[step].values())
        strongest = sorted(heapq.nlargest(most, through[step].items(), key=lambda tie: tie[1]))
        for index, (later, later_weight) in enumerate(strongest):
            for earlier, weight in strongest[:index]:
                through[later][earlier] += weight * later_weight / total
    return steps, weights
