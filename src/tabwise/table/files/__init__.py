"""Tables from files as people have them.

`opening` finds the format. `source` and `text` supply its bytes, and a reader for each format
gives raw cells. `dense` turns those into typed columns: `kinds` judges what a column holds,
`conventions` how the file writes numbers and dates, and `columns` converts.
"""

from tabwise.table.files.libsvm import SparseRows
from tabwise.table.files.options import ReadError, ReadWarning
from tabwise.table.files.reading import read_table

__all__ = ["ReadError", "ReadWarning", "SparseRows", "read_table"]
