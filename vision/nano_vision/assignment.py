"""Pairs the rows of a cost matrix with its columns at the least total cost, by the Hungarian method."""

import numpy as np

from nano.arrays import Array


def best_pairs(costs: Array) -> list[tuple[int, int]]:
    """Returns the (row, column) pairs with the least sum. To stay unpaired costs 0, so only negative costs pair."""
    rows, columns = costs.shape
    padded = np.zeros((rows, max(rows, columns)))
    padded[:, :columns] = np.minimum(costs, 0)
    owners = _assign_every_row(padded)
    pairs = [(int(row), column) for column, row in enumerate(owners[:columns]) if row >= 0]
    return sorted(pair for pair in pairs if costs[pair] < 0)


def _assign_every_row(costs: Array) -> Array:
    """Returns each column's row, or -1. It adds one row at a time, along the shortest augmenting path."""
    rows, columns = costs.shape
    start = columns  # An extra column holds the row that is being added.
    owners = np.full(columns + 1, -1)
    row_potentials = np.zeros(rows)
    column_potentials = np.zeros(columns + 1)
    for row in range(rows):
        owners[start] = row
        distances = np.full(columns + 1, np.inf)
        previous = np.full(columns + 1, start)
        visited = np.zeros(columns + 1, bool)
        column = start
        while owners[column] >= 0:
            visited[column] = True
            reduced = np.append(costs[owners[column]], np.inf) - row_potentials[owners[column]] - column_potentials
            is_shorter = ~visited & (reduced < distances)
            distances[is_shorter] = reduced[is_shorter]
            previous[is_shorter] = column
            column = int(np.lexsort((owners >= 0, distances, visited))[0])  # Of equals, a free one ends the search.
            step = distances[column]
            row_potentials[owners[visited]] += step
            column_potentials[visited] -= step
            distances[~visited] -= step
        while column != start:
            owners[column] = owners[previous[column]]
            column = previous[column]
    return owners[:columns]
