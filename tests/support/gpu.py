import ctypes
import functools


@functools.cache
def gpu_problem():
    """Why there is no GPU, or None. Asks the driver, so that a broken plugin fails its tests."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver"
    status = driver.cuInit(0)
    return f"cuInit returned {status}" if status else None
