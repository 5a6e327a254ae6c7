"""Giving memory back to the system between the passes that need it. Only Linux is asked."""

import ctypes
import mmap
import sys

from torch import Tensor

MADV_PAGEOUT = 21


def page_out(weight: Tensor) -> None:
    """For a view of a checkpoint's file, which is read again when it is next used."""
    is_mapped = not weight.untyped_storage().resizable()
    if sys.platform == "linux" and is_mapped:
        start = weight.data_ptr() - weight.data_ptr() % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), MADV_PAGEOUT)


def trim_heap() -> None:
    """glibc keeps freed pages that lie below any that is in use."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
