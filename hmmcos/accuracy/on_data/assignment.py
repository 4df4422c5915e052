"""The best one-to-one assignment of rows to columns, by the Hungarian method with shortest augmenting paths."""

import numpy as np

from hmmcos.arrays import Floats, Ints

FREE = -1


def best_assignment(gains: Floats) -> Ints:
    """Each row's column, so that the sum of their gains is largest. Rows that are left over get FREE."""
    if gains.shape[0] <= gains.shape[1]:
        return _assign_every_row(gains)
    column_of = np.full(len(gains), FREE)
    column_of[_assign_every_row(gains.T)] = np.arange(gains.shape[1])
    return column_of


def _assign_every_row(gains: Floats) -> Ints:
    """Rows enter one by one. A cost is never below the prices of its row and column, and equals them if used."""
    costs, (rows, columns) = np.ascontiguousarray(gains.max() - gains, float), gains.shape
    row_price, column_price = np.zeros(rows), np.zeros(columns)
    column_of, row_of = np.full(rows, FREE), np.full(columns, FREE)
    for new_row in range(rows):
        # Dijkstra's search for the cheapest chain of reassignments that ends in a free column.
        distance, reached_from = np.full(columns, np.inf), np.empty(columns, np.int64)
        settled, row, nearest = np.zeros(columns, bool), new_row, 0.0
        while row != FREE:
            through_row = nearest + costs[row] - row_price[row] - column_price
            closer = (through_row < distance) & ~settled
            distance[closer], reached_from[closer] = through_row[closer], row
            unsettled = np.where(settled, np.inf, distance)
            nearest = unsettled.min()
            level = np.flatnonzero(unsettled == nearest)
            column = level[row_of[level].argmin()]  # a free one if there is any, which ends the search
            settled[column], row = True, row_of[column]
        passed = settled & (row_of != FREE)
        row_price[new_row] += nearest
        row_price[row_of[passed]] += nearest - distance[passed]
        column_price[passed] -= nearest - distance[passed]
        while column != FREE:
            row = row_of[column] = reached_from[column]
            column, column_of[row] = column_of[row], column
    return column_of
