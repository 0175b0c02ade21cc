"""Small ONNX models, written as calls."""

import itertools

import numpy
from onnx import helper, numpy_helper

# An elementwise operator that only the CPU provider has.
FOREIGN = "QuickGelu"


class Builder:
    """`b.Add(x, array)` adds a node and returns its output's name. Arrays become initializers."""

    def __init__(self, seed=0, opset=21, dtype=numpy.float32):
        self.random = numpy.random.default_rng(seed)
        self.opset, self.dtype = opset, dtype
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}
        self._numbers = itertools.count()

    def values(self, *shape, scale=1.0):
        return numpy.asarray(self.random.standard_normal(shape) * scale, self.dtype)

    def input(self, *shape, name=None, values=None, fixed=False):
        """Unless `fixed`, its extents are open, so that ONNX Runtime cannot fold shapes first."""
        name = name or f"input{len(self.inputs)}"
        self.feeds[name] = values = self.values(*shape) if values is None else values
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        extents = values.shape if fixed else [None] * values.ndim
        self.inputs.append(helper.make_tensor_value_info(name, kind, extents))
        return name

    def constant(self, values, name=None):
        name = name or f"constant{next(self._numbers)}"
        array = numpy.array(values, numpy.int64) if isinstance(values, list | int) else values
        self.initializers.append(numpy_helper.from_array(numpy.asarray(array), name))
        return name

    def __getattr__(self, operator):
        def add(*inputs, name=None, outputs=1, **attributes):
            name = name or f"{operator.lower()}{next(self._numbers)}"
            names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
            results = [name, *(f"{name}_{i}" for i in range(1, outputs))]
            domain = "com.microsoft" if operator == FOREIGN else ""
            node = helper.make_node(operator, names, results, name, domain=domain, **attributes)
            self.nodes.append(node)
            return name if outputs == 1 else results

        return add

    def graph(self, *outputs):
        untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
        declared = {value.name: value for value in self.inputs}
        results = [declared.get(value.name, value) for value in untyped]
        return helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)

    def model(self, *outputs):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)
        return model.SerializeToString()


def residual_block(middle="Relu", channels=8):
    """Images `x` of `channels` give `y` of the same shape."""
    b = Builder()

    def convolve(x):
        filters = b.values(channels, channels, 3, 3, scale=0.1)
        return b.Conv(x, filters, b.values(channels), pads=[1] * 4)

    x = b.Relu(convolve(b.input(1, channels, 6, 6, name="x")))
    branch = convolve(getattr(b, middle)(convolve(x), name="middle"))
    return b.model(b.Relu(b.Add(branch, x), name="y"))


def perceptron(width=16):
    """Rows `x` of `width` give `y` of the same shape."""
    b = Builder()
    x = b.input(1, width, name="x")
    hidden = b.Relu(b.Gemm(x, b.values(width, 32, scale=0.25), b.values(32)))
    return b.model(b.Add(b.MatMul(hidden, b.values(32, width, scale=0.2)), x, name="y"))


def squares(count):
    """A column `rows` and a vector `columns` give a number, by `count` tensors of that area."""
    b = Builder()
    square = b.Mul(b.input(1, 1, name="rows"), b.input(1, name="columns"))
    # A softmax is never computed inside its reader, and none can go before the last is made.
    chain = [b.Softmax(square)]
    while len(chain) < count:
        chain.append(b.Softmax(chain[-1]))
    return b.model(b.ReduceMax(b.Sum(*reversed(chain))))


def noise(*shape, seed=0):
    return numpy.random.default_rng(seed).standard_normal(shape, numpy.float32)
