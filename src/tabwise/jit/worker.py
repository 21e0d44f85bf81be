"""What a kernel knows of the thread that runs it."""

from tabwise.jit.struct import Longs, Struct


class Worker(Struct):
    """Thread ``index`` of ``count``. All members of a team share ``signals``."""

    index: int
    count: int
    signals: Longs
