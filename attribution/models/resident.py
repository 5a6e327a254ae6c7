"""Returns memory to the system between the passes that need it. Does nothing except on Linux."""

import ctypes
import mmap
import sys

from torch import Tensor

MADV_PAGEOUT = 21


def page_out(weight: Tensor) -> None:
    """Evicts a memory-mapped weight from RAM. It is read from its file again when next used."""
    is_mapped = not weight.untyped_storage().resizable()
    if sys.platform == "linux" and is_mapped:
        start = weight.data_ptr() - weight.data_ptr() % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), MADV_PAGEOUT)


def trim_heap() -> None:
    """Returns freed heap pages to the system, since glibc keeps those that lie below any page in use."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
