"""Tables from files as people have them.

`opening` finds the format, whose reader in `tabwise.table.formats` gives raw cells. `dense` takes
those through a `ColumnReader` each, which types them by `tabwise.table.cells`.
"""

from tabwise.table.files.reading import read_table
from tabwise.table.formats.libsvm import SparseRows
from tabwise.table.options import ReadError, ReadWarning

__all__ = ["ReadError", "ReadWarning", "SparseRows", "read_table"]
