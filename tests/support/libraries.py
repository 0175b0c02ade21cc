"""The array libraries of the exchange matrix: how each makes, takes and describes an array, and
what it rules out. `python -m support.libraries` prints the table of docs/views.md."""

import ml_dtypes
import numpy
import tensorbus as tb

PLAIN = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
# Those that a library may rule out, by the name that the docs give them.
NARROW = {
    "bfloat16": ["bfloat16"],
    "float8": [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")],
    "rare float8": ["float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"],
    "sub-byte": ["int2", "int4", "uint2", "uint4", "float4_e2m1fn", "float6_e2m3fn"],
}
DTYPES = {"plain": PLAIN, **NARROW}

SHAPE = (4, 6, 5)
LAYOUTS = {
    "contiguous": lambda library, x: x,
    "transposed": lambda library, x: library.transpose(x),
    "offset": lambda library, x: x[1:],
    "sliced": lambda library, x: x[1:, ::2, 1:4],
    "reversed": lambda library, x: x[::-1, :, ::-2],
    "broadcast": lambda library, x: library.module.broadcast_to(x[:, :1], SHAPE),
    "empty": lambda library, x: x[:0],
    "0-d": lambda library, x: x[0, 0, 0, ...],
}


def sample(name):
    """Random bits, at an address that suits JAX."""
    dtype = numpy.dtype(getattr(ml_dtypes, name, name))
    size = numpy.prod(SHAPE) * dtype.itemsize
    limit = 2 if name == "bool" or name in NARROW["sub-byte"] else 256
    memory = numpy.random.default_rng(0).integers(0, limit, size + 64, "uint8")
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(SHAPE)


def carrier(dtype):
    """A dtype of the same size that every library can move."""
    return dtype if dtype.kind == "c" else numpy.dtype(f"i{dtype.itemsize}")


class NumPy:
    name = "NumPy"
    cannot_make = cannot_take = ()

    def __init__(self, device):
        self.module, self.device = numpy, device

    def make(self, array):
        return array

    def lay_out(self, x, layout):
        return LAYOUTS[layout](self, x)

    def transpose(self, x):
        return x.T

    def take(self, view):
        return numpy.asarray(view)

    def describe(self, x):
        """The address, the strides in elements, and the dtype's name."""
        return x.ctypes.data, [stride // x.itemsize for stride in x.strides], x.dtype.name

    def read(self, x, dtype):
        return x


class PyTorch(NumPy):
    name = "PyTorch"
    cannot_make = cannot_take = ("reversed", "rare float8", "sub-byte")

    def __init__(self, device):
        import torch

        self.module, self.device = torch, device

    def make(self, array):
        moved = self.module.tensor(array.view(carrier(array.dtype)), device=self.device)
        return moved.view(getattr(self.module, array.dtype.name))

    def transpose(self, x):
        return x.permute(2, 1, 0)

    def take(self, view):
        return self.module.from_dlpack(view)

    def describe(self, x):
        return x.data_ptr(), x.stride(), str(x.dtype).removeprefix("torch.")

    def read(self, x, dtype):
        return x.view(getattr(self.module, carrier(dtype).name)).cpu().numpy().view(dtype)


class Jax(NumPy):
    name = "JAX"
    cannot_make = ("transposed", "offset", "sliced", "reversed", "broadcast", "sub-byte")
    cannot_take = ("offset", "sliced", "reversed", "broadcast", "sub-byte")

    def __init__(self, device):
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax, self.module = jax, jax.numpy
        self.device = jax.devices("cpu" if device == "cpu" else "gpu")[0]

    def lay_out(self, x, layout):
        return self.jax.device_put(numpy.array(LAYOUTS[layout](self, x)), self.device)

    def take(self, view):
        return self.module.from_dlpack(view)

    def describe(self, x):
        order = x.format.layout.major_to_minor
        stored = numpy.empty([x.shape[axis] for axis in order], "uint8")
        strides = [stored.strides[order.index(axis)] for axis in range(x.ndim)]
        return x.unsafe_buffer_pointer(), strides, x.dtype.name

    def read(self, x, dtype):
        return numpy.asarray(x)


class CuPy(NumPy):
    name = "CuPy"
    cannot_make = cannot_take = ("float8", "rare float8", "sub-byte")

    def __init__(self, device):
        import cupy

        self.module = cupy

    def make(self, array):
        return self.module.asarray(array.view(carrier(array.dtype))).view(array.dtype)

    def take(self, view):
        return self.module.asarray(view)

    def describe(self, x):
        return x.data.ptr, [stride // x.itemsize for stride in x.strides], x.dtype.name

    def read(self, x, dtype):
        """Downloads the bytes that `x` spans, which compiles no kernel."""
        address, strides, _ = self.describe(x)
        if 0 in x.shape:
            return numpy.empty(x.shape, dtype)
        strides = [stride * dtype.itemsize for stride in strides]
        reaches = [(extent - 1) * stride for extent, stride in zip(x.shape, strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        memory = numpy.empty(sum(map(abs, reaches)) + dtype.itemsize, "uint8")
        runtime = self.module.cuda.runtime
        runtime.memcpy(memory.ctypes.data, address - before, memory.size, runtime.memcpyDefault)
        return numpy.ndarray(x.shape, dtype, memory, before, strides)


class Numba(CuPy):
    name = "Numba"
    cannot_make = cannot_take = ("reversed", *NARROW)

    def lay_out(self, x, layout):
        return self.take(super().lay_out(x, layout))

    def take(self, view):
        from numba import cuda

        return cuda.as_cuda_array(view)

    def describe(self, x):
        address = x.__cuda_array_interface__["data"][0]
        return address, [stride // x.dtype.itemsize for stride in x.strides], x.dtype.name


class CudaCore(CuPy):
    name = "cuda.core"
    cannot_make = ("bfloat16", *CuPy.cannot_make)  # Version 1.2 does not export it.

    def lay_out(self, x, layout):
        # Up to 14.2, CuPy's own capsules hold a negative stride as a huge positive one.
        array = super().lay_out(x, layout)
        return self.take(tb.view(array) if layout == "reversed" else array)

    def take(self, view):
        from cuda.core.utils import StridedMemoryView

        taken = StridedMemoryView.from_dlpack(view, 1)
        _ = taken.dtype  # It refuses a dtype only when that is read.
        return taken

    def describe(self, x):
        return x.ptr, x.strides or numpy.empty(x.shape, "uint8").strides, x.dtype.name


LIBRARIES = {"cpu": [NumPy, PyTorch, Jax], "cuda:0": [PyTorch, CuPy, Jax, Numba, CudaCore]}


def table(device):
    """Markdown. A cell lists what the consumer rules out, of all that the producer can make."""
    libraries = LIBRARIES[device]
    rows = [["from", "cannot make", *(f"to {library.name}" for library in libraries)]]
    rows.append(["---"] * len(rows[0]))
    for producer in libraries:
        lost = [[x for x in to.cannot_take if x not in producer.cannot_make] for to in libraries]
        cells = ["all but " + ", ".join(names) if names else "all" for names in lost]
        rows.append([producer.name, ", ".join(producer.cannot_make), *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    print(*map(table, LIBRARIES), sep="\n")
