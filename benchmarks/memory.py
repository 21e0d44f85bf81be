"""Print by how many megabytes one fit raises this process's peak memory. Linux only.

python -m benchmarks.memory LIBRARY TABLE SETTINGS_AS_JSON
"""

import ctypes
import json
import re
import sys
from pathlib import Path

from benchmarks import harness, tables


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    library, table, settings = sys.argv[1:]
    problem = tables.load(table)
    model = harness.entrant(library, problem.task, **json.loads(settings))
    ctypes.CDLL(None).malloc_trim(0)  # Or the fit could hide in what making the table left free.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    harness.fit(model, problem.train)
    print(megabytes("VmHWM") - before)


if __name__ == "__main__":
    main()
