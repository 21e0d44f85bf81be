"""Arrays, frames and sparse matrices become typed columns; a model remembers their `Schema`."""

from tabwise.table.columns import ColumnSpec
from tabwise.table.schema import Schema
from tabwise.table.tables import MISSING, UNSEEN, SparseTable, Table

__all__ = ["MISSING", "UNSEEN", "ColumnSpec", "Schema", "SparseTable", "Table"]
