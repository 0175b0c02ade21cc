import contextlib
import ctypes
import functools
import gc
import os
import subprocess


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


def gpu_mib_used():
    """By this process, or by all where the driver does not know it, as in a container."""
    gc.collect()
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    with contextlib.suppress(OSError, subprocess.CalledProcessError, KeyError, ValueError):
        lines = subprocess.check_output(query, text=True).splitlines()
        return int(dict(line.split(", ") for line in lines)[str(os.getpid())])
    import torch

    free, total = torch.cuda.mem_get_info()
    return (total - free) / 2**20
