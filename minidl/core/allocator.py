"""Keeping freed memory for the next training step.

Each step makes and frees the same large arrays. Linux's allocator, glibc, hands such memory back
to the system at once, and the next step pays a page fault for every 4 KB that it touches. That can
take as long as the arithmetic.

But glibc learns: when it sees a block of up to 32 MB freed, it serves all smaller blocks from its
own heap from then on, and keeps twice that much spare (see "dynamic mmap threshold" in mallopt(3)).
"""

import numpy as np


def keep_freed_memory() -> None:
    """Make one large array and drop it. It is never touched, so it costs nothing on any system."""
    np.empty(31 << 20, np.uint8)
