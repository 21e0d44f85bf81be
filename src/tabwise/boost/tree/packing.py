"""How a row's gradient and Hessian are packed, so that one integer addition sums a cell.

    entry   | gradient 14 | Hessian 14 | unused 3 | heavy 1 | row 32 |
    cell    | top lane 26              | middle lane 26   | count 12 |

The lanes are signed. A cell can take `CELL_ROWS` digits of 14 bits before one overflows.
A value too large for one digit has more of them, and its row is flagged as heavy.
"""

import numpy as np

from tabwise.jit import helper, ops

DIGIT_BITS = 14
DIGIT_MAX = 2 ** (DIGIT_BITS - 1) - 1
HEAVY = 1 << 32

_COUNT_BITS = 12
_LANE_BITS = DIGIT_BITS + _COUNT_BITS
_TOP_SHIFT = _COUNT_BITS + _LANE_BITS
_DIGIT_SHIFT = 64 - DIGIT_BITS
_DIGIT_MASK = 2**DIGIT_BITS - 1
CELL_ROWS = 2**_COUNT_BITS - 1
NARROW_ROWS = 2 ** (32 - DIGIT_BITS)  # Fewer signed digits than this add up within an int32.

# AVX2 has no signed shift of 64-bit integers, and cannot convert them to floats. So signed fields
# are read with a bias that makes them positive, and that is taken off afterwards.
_DIGIT_BIAS, _LANE_BIAS = DIGIT_MAX + 1, 2 ** (_LANE_BITS - 1)
_ENTRY_SIGNS = -(1 << 63) | _DIGIT_BIAS << (_DIGIT_SHIFT - DIGIT_BITS)
_ADDEND_BIAS = (_DIGIT_BIAS << _TOP_SHIFT) + (_DIGIT_BIAS << _COUNT_BITS)
_CELL_BIAS = -(1 << 63) + (_LANE_BIAS << _COUNT_BITS)
_LANE_MASK = 2**_LANE_BITS - 1
_WHOLE = 2.0**52  # The low bits of floats from here on count in ones.
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))


@helper
def low_digit(value: int) -> int:
    """The signed digit that leaves a multiple of ``2**DIGIT_BITS``."""
    return value << _DIGIT_SHIFT >> _DIGIT_SHIFT


@helper
def make_entry(row: int, hessian: int, gradient: int) -> int:
    """Pack the low digits."""
    return gradient << _DIGIT_SHIFT | (hessian & _DIGIT_MASK) << (_DIGIT_SHIFT - DIGIT_BITS) | row


@helper
def make_addend(middle: int, top: int) -> int:
    """What to add to a cell for two digits, without counting a row."""
    return (top << _TOP_SHIFT) + (middle << _COUNT_BITS)


@helper
def entry_addend(entry: int) -> int:
    """What to add to a cell for an entry's row."""
    biased = entry ^ _ENTRY_SIGNS
    gradient = biased >> _DIGIT_SHIFT & _DIGIT_MASK
    hessian = biased >> (_DIGIT_SHIFT - DIGIT_BITS) & _DIGIT_MASK
    return make_addend(hessian, gradient) + (1 - _ADDEND_BIAS)


@helper
def unpack(cell: int) -> tuple[float, float, float]:
    """A cell's count, middle lane and top lane."""
    biased = cell + _CELL_BIAS
    count = ops.bits_float(cell & CELL_ROWS | _WHOLE_BITS)
    middle = ops.bits_float(biased >> _COUNT_BITS & _LANE_MASK | _WHOLE_BITS)
    top = ops.bits_float(biased >> _TOP_SHIFT & _LANE_MASK | _WHOLE_BITS)
    return count - _WHOLE, middle - (_WHOLE + _LANE_BIAS), top - (_WHOLE + _LANE_BIAS)


@helper
def unpack_narrow(cell: int) -> tuple[int, int, int]:
    """As `unpack`, for storing as int32."""
    middle = np.int32(cell >> _TOP_SHIFT - 32) >> 32 - _LANE_BITS
    top = np.int32(cell + (_LANE_BIAS << _COUNT_BITS) >> 32) >> 32 - _LANE_BITS
    return cell & CELL_ROWS, int(middle), int(top)
