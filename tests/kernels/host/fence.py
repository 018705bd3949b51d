"""Memory beside a page that may not be touched, so that a kernel that steps out of a tensor stops the process."""

import ctypes
import mmap
from contextlib import contextmanager

import torch

_PAGE = mmap.PAGESIZE


@contextmanager
def fenced(tensor, at_start):
    """A stand-in for a dense ``tensor``, one of whose ends lies against such a page. What is written is copied back."""
    size = -(-tensor.nbytes // _PAGE) * _PAGE
    memory = torch.frombuffer(mmap.mmap(-1, size + 2 * _PAGE), dtype=torch.uint8)
    for page in (0, _PAGE + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.data_ptr() + page), ctypes.c_size_t(_PAGE), 0) == 0
    copy = memory[_PAGE if at_start else _PAGE + size - tensor.nbytes :]
    ctypes.memmove(copy.data_ptr(), tensor.data_ptr(), tensor.nbytes)
    yield copy
    ctypes.memmove(tensor.data_ptr(), copy.data_ptr(), tensor.nbytes)
