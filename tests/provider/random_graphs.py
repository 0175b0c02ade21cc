"""Seeded random graphs of the operators that the provider claims."""

import math

import numpy

from .harness import on_cpu
from .models import Builder

UNARY = ["Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Abs", "Neg", "HardSwish", "Identity"]


class RandomGraph:
    """Each `grow_*` method adds nodes on `x`, or returns None if they do not fit its shape."""

    def __init__(self, seed, foreign=False):
        self.b = b = Builder(seed)
        self.foreign = foreign
        rank = self.pick([1, 2, 3, 4, 4, 4, 4, 5])
        self.shapes = {}
        self.note(b.input(*[self.pick([1, 2, 3, 4, 6, 8]) for _ in range(rank)]))
        growers = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        growers += [self.grow_convolution, self.grow_binary] * 2 + [self.grow_unary]
        while len(self.shapes) < 10:
            names = list(self.shapes)
            x = names[-1] if self.chance(0.8) else self.pick(names)
            if y := self.pick(growers)(x, self.shapes[x]):
                self.note(y)
        made = list(self.shapes)[1:]
        self.model = b.model(*dict.fromkeys([made[-1], self.pick(made)]))
        self.feeds = b.feeds

    def note(self, name):
        """Keeps a value that is neither huge nor tiny, so that one tolerance suits all."""
        [result] = on_cpu(self.b.model(name), self.b.feeds)
        if 0 < result.size < 5000 and result.ndim <= 6 and 0.05 < numpy.abs(result).max() < 50:
            self.shapes[name] = result.shape
        elif not self.shapes:
            self.note(self.b.input(2, 3, 5, 4))

    def pick(self, choices):
        return choices[self.b.random.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.b.random.random() < probability

    def operand(self, *shape, scale=1.0):
        values = self.b.values(*shape, scale=scale)
        return values if self.chance(0.8) else self.b.input(values=values)

    def some_axis(self, shape):
        return int(self.b.random.integers(-len(shape), len(shape)))

    def window(self, shape):
        sizes = shape[2:]
        kernel = [self.pick([1, 2, 3]) for _ in sizes]
        dilations = [self.pick([1, 1, 2]) for _ in sizes]
        pads = [self.pick(range(k)) for k in kernel * 2]
        attributes = {"kernel_shape": kernel, "strides": [self.pick([1, 1, 2]) for _ in sizes]}
        if self.chance(0.2) and all(map(int.__le__, attributes["strides"], kernel)):
            return attributes | {"auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER"])}
        fits = all(d * (k - 1) < size for d, k, size in zip(dilations, kernel, sizes, strict=True))
        return fits and attributes | {"pads": pads, "dilations": dilations}

    def grow_convolution(self, x, shape):
        if len(shape) not in (3, 4) or not (window := self.window(shape)):
            return None
        groups = self.pick([1, 1, *(g for g in range(1, 9) if shape[1] % g == 0)])
        channels = shape[1] if self.chance() else groups * self.pick([1, 2, 3, 8])
        each = [shape[1] // groups, *window["kernel_shape"]]
        filters = self.operand(channels, *each, scale=math.prod(each) ** -0.5)
        bias = [self.operand(channels)] if self.chance() else []
        return self.b.Conv(x, filters, *bias, group=groups, **window)

    def grow_pool(self, x, shape):
        if len(shape) not in (3, 4) or not (window := self.window(shape)):
            return None
        window["ceil_mode"] = int("pads" in window and self.chance())
        if self.chance():
            return self.b.MaxPool(x, **window)
        return self.b.AveragePool(x, count_include_pad=self.pick([0, 1]), **window)

    def grow_batch_normalization(self, x, shape):
        if len(shape) < 2:
            return None
        parameters = [self.operand(shape[1]) for _ in range(3)]
        return self.b.BatchNormalization(x, *parameters, abs(self.b.values(shape[1])) + 0.5)

    def grow_unary(self, x, shape):
        if self.chance(0.8):
            return getattr(self.b, self.pick(UNARY))(x)
        positive = self.b.Exp(self.b.Clip(x, numpy.float32(-1), numpy.float32(1.5)))
        return self.pick([self.b.Log, self.b.Sqrt, self.b.HardSigmoid])(positive)

    def grow_binary(self, x, shape):
        if self.chance():
            y = self.pick([name for name, other in self.shapes.items() if other == shape])
        else:
            kept = shape[self.pick(range(len(shape) + 1)) :]
            y = self.operand(*[self.pick([1, size]) for size in kept])
        if self.chance(0.1):
            return self.b.Div(x, self.b.Add(self.b.Abs(y), numpy.float32(1)))
        operator = self.pick(["Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum"])
        return getattr(self.b, operator)(*self.pick([(x, y), (y, x)]))

    def grow_product(self, x, shape):
        if not shape:
            return None
        inner, columns = shape[-1], self.pick([1, 5, 8, shape[-1]])
        if len(shape) == 2 and self.chance():
            addend = self.pick([(), (columns,), (shape[0], 1), (shape[0], columns)])
            weights = self.operand(columns, inner, scale=0.5)
            scales = {"alpha": self.pick([1.0, 0.5]), "beta": self.pick([1.0, -2.0])}
            return self.b.Gemm(x, weights, self.operand(*addend), transB=1, **scales)
        other = self.pick([(inner,), (inner, columns), (*shape[-3:-2], inner, columns)])
        return self.b.MatMul(x, self.operand(*other, scale=0.5))

    def grow_reduction(self, x, shape):
        if len(shape) < 2:
            return None
        if self.chance(0.3):
            return self.b.Softmax(x, axis=self.some_axis(shape))
        axes = sorted({self.some_axis(shape) % len(shape) for _ in range(2)})
        operator = self.pick([self.b.ReduceMean, self.b.ReduceSum, self.b.ReduceMax])
        return operator(x, axes, keepdims=self.pick([0, 1]))

    def grow_view(self, x, shape):
        if not shape:
            return self.b.Unsqueeze(x, [0, 1])
        b, axis = self.b, self.some_axis(shape)
        extent = b.Unsqueeze(b.Gather(b.Shape(x), axis), [0])
        start, end, step = self.pick([(1, 99, 1), (0, -1, 2), (-1, -99, -1), (99, 0, -2)])
        return self.pick(
            [
                lambda: b.Transpose(x, perm=b.random.permutation(len(shape)).tolist()),
                lambda: b.Reshape(x, b.Concat([-1], extent, axis=0)),
                lambda: b.Flatten(x, axis=axis),
                lambda: b.Unsqueeze(x, [axis]),
                lambda: b.Squeeze(b.Unsqueeze(x, [0]), [0]),
                lambda: b.Slice(x, [start], [end], [axis], [step]),
                lambda: b.Concat(x, b.Relu(x), axis=axis),
            ]
        )()

    def grow_foreign(self, x, shape):
        return self.foreign and self.b.Sin(self.b.Cos(x) if self.chance() else x)
