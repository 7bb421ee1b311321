"""Readies Dask's worker processes for tensor work."""

import ctypes
import os
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # as in malloc.h


def reuse_freed_memory() -> None:
    """Dask has glibc return freed memory at once, so each new tensor pays for fresh pages. This
    sets the thresholds to the most that glibc would have reached by itself."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(TRIM_THRESHOLD, 2**26)
