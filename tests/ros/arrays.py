import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy


def noise(shape, dtype, seed=0):
    """Random bytes, so that any byte in a wrong place shows."""
    dtype = numpy.dtype(dtype)
    data = numpy.random.default_rng(seed).bytes(int(numpy.prod(shape)) * dtype.itemsize)
    return numpy.frombuffer(data, dtype).reshape(shape)


def contents(tensors):
    """In a form that compares order, names, dtypes, shapes and bytes, NaNs included."""
    return [(name, a.dtype, a.shape, a.tobytes()) for name, a in tensors.items()]
