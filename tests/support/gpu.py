import ctypes
import functools
import os


@functools.cache
def gpu_problem():
    """Why there is no GPU, or None. Asks the driver, so that a broken plugin fails its tests."""
    if os.environ.get("TENSORBUS_PLUGIN_DIR", "").endswith("/simulated"):
        return None
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver"
    status = driver.cuInit(0)
    return f"cuInit returned {status}" if status else None
