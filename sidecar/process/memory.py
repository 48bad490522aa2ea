"""Keeps a process that holds large bodies from keeping their memory afterwards."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def map_large_blocks() -> None:
    """Have glibc give back each block of a megabyte or more as soon as it is freed.

    Left alone it puts them on its heap, where a history that has grown fits no earlier gap.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)  # Or smaller blocks would go back at every call too.
