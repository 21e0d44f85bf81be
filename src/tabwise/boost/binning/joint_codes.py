"""Joint codes: byte columns of few codes share one byte of a row, as the digits of a number.

One addition then sums a row into all their histograms at once. Each column's own sums are a margin
of the joint ones. Unlike a bundle's, the columns need not exclude each other, and nothing is lost.
"""

from bisect import bisect_right

import numpy as np

from tabwise.jit import Struct, helper

_BYTE_VALUES = 256
# Taking a leaf's margins costs about as much as summing 500 rows of a column, and the leaves that
# are summed have on average a twentieth of the table's rows.
FEWEST_ROWS = 10_000


class Digit(Struct):
    """One byte column of a joint code."""

    column: int
    base: int  # How many codes it has, with 0.
    slot: int  # Where its slots start.


def join_columns(bases: np.ndarray) -> list[list[int]]:
    """The columns of each byte, in the order of their first. Each takes the largest that fit."""
    waiting, joints = sorted((base, -column) for column, base in enumerate(bases.tolist())), []
    while waiting:
        joint, room = [], _BYTE_VALUES
        while n_fitting := bisect_right(waiting, (room, 0)):
            base, column = waiting.pop(n_fitting - 1)
            joint.append(-column)
            room //= base
        joints.append(sorted(joint))
    return sorted(joints)


@helper
def take_margins(cells: np.ndarray, digits: np.ndarray, margins: np.ndarray) -> None:
    """Move the sums by joint code into ``margins``, by slot from the first digit's on.

    Summing out the leading digit leaves the others' joint sums, in a fraction of the cells.
    """
    size = 1
    for k in range(len(digits)):
        size *= digits[k].base
    for k in range(len(digits)):
        size //= digits[k].base
        for code in range(1, digits[k].base):
            own, total = cells[code * size :], 0
            for i in range(size):
                total += own[i]
                cells[i] += own[i]
                own[i] = 0
            margins[digits[k].slot - digits[0].slot + code] = total
    cells[0] = 0
