"""Running a trained module in bounded memory, with answers that do not depend on the batch.

Matrix products round differently for different numbers of rows. So a module always sees the same
number, and a short block is padded.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from tabwise.neural.devices import floats_per_piece
from tabwise.neural.networks import NetworkModule
from tabwise.neural.preprocessing import Preprocessor
from tabwise.neural.tasks import Task, with_members
from tabwise.table import SparseTable, Table

Inputs = tuple[np.ndarray, np.ndarray]

# On a CPU, enough rows to keep a matrix product efficient and few enough for a quick single row.
_CPU_BLOCK_ROWS = 128
_ACCELERATOR_BLOCK_ROWS = 2048
# Cells of a table that are preprocessed at once.
_CHUNK_CELLS = 2**22


def chunks(table: Table | SparseTable, preprocessor: Preprocessor) -> Iterator[Inputs]:
    n_rows = max(1, _CHUNK_CELLS // table.n_columns)
    for start in range(0, max(1, table.n_rows), n_rows):
        yield preprocessor.transform(table.take(slice(start, start + n_rows)))


def map_blocks(
    module: NetworkModule, function: Callable[[Tensor, Tensor], Tensor], inputs: Inputs
) -> Iterator[np.ndarray]:
    """`function(x_num, x_cat)` in float64, block by block, with the module in evaluation mode."""
    device = next(module.parameters()).device
    size = _CPU_BLOCK_ROWS if device.type == "cpu" else _ACCELERATOR_BLOCK_ROWS
    while size > 1 and size * (module.floats_per_row or 0) > floats_per_piece(device):
        size //= 2
    module.eval()
    n_rows = len(inputs[0])
    for start in range(0, n_rows, size):
        rows = np.minimum(np.arange(start, start + size), n_rows - 1)
        with torch.no_grad():
            result = function(*(torch.from_numpy(x[rows]).to(device) for x in inputs))
        yield result[: n_rows - start].detach().cpu().numpy().astype(np.float64)


def predict(module: NetworkModule, task: Task, inputs: Inputs) -> np.ndarray:
    """Values in the target's units, or probabilities."""
    blocks = map_blocks(module, lambda *x: with_members(module(*x)), inputs)
    empty = task.predictions(np.empty((0, 1, task.d_out)))
    # A diverged module gives infinities; the caller reports that.
    with np.errstate(invalid="ignore", over="ignore"):
        return np.concatenate([empty, *map(task.predictions, blocks)])
