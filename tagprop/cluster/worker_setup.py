"""What a worker process is set to, once, before its first task."""

import ctypes
import os
import platform
from functools import cache

import cv2
import numcodecs.blosc
import pyarrow
import threadpoolctl

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def set_up_worker() -> None:
    # Dask runs one task on each core, so no library may start threads of its own.
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # For PyTorch, which is loaded later if at all.
    cv2.setNumThreads(1)
    numcodecs.blosc.use_threads = False
    pyarrow.set_cpu_count(1)
    threadpoolctl.threadpool_limits(1)
    if platform.libc_ver()[0] == "glibc":
        # Dask has glibc return every freed array to the system at once. The page faults that follow
        # double the time of description and search, so let it keep a little.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
