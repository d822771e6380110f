"""Keeping freed memory for the next training step.

Each step makes and frees the same large arrays. Linux's allocator, glibc, hands such memory back
to the system at once, and the next step pays a page fault for every page that it touches. That can
take as long as the arithmetic. Two settings of mallopt(3) stop it, for the whole process.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h


def keep_freed_memory() -> None:
    """Serve arrays of up to 32 MB from the heap, and let it keep up to 256 MB that it has freed."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
