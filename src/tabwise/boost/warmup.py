"""Compile every kernel ahead of its first use, as when building an image."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module

from tabwise.jit import Kernel

# Those that declare kernels. Others may need an extra that is not installed.
PACKAGES = ("tabwise.jit", "tabwise.boost", "tabwise.forest", "tabwise.validation")
# These need extras too. The GPU's kernels are compiled for the device, when that is opened.
_WITH_EXTRAS = (
    "tabwise.boost.cuda.",
    "tabwise.boost.distributed.dask_fit",
    "tabwise.forest.formats.",
)


def warm_up() -> None:
    """Put all kernels in the cache. Those already there cost next to nothing."""
    for kernel in find_kernels():
        _ = kernel.address


def find_kernels() -> Iterator[Kernel]:
    """Yield each kernel at the top level of a module in `PACKAGES`, however deep its folder."""
    for package in PACKAGES:
        below = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        names = (found.name for found in below if not found.name.startswith(_WITH_EXTRAS))
        for name in (package, *names):
            for value in list(vars(import_module(name)).values()):
                if isinstance(value, Kernel):
                    yield value
