"""Seeded random graphs of the operators that the provider claims."""

import math

import numpy
from onnx import TensorProto

from .harness import on_cpu
from .models import Builder

UNARY = ["Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Abs", "Neg", "HardSwish", "Identity"]
UNARY += ["Gelu", "Elu", "Softsign", "Sin"]


class RandomGraph:
    """Each `grow_*` method adds nodes on `x`, or returns None if they do not fit its shape.

    A `smooth` graph has no comparisons, whose results a narrow precision could flip.
    """

    def __init__(self, seed, foreign=False, smooth=False):
        self.b = b = Builder(seed)
        self.foreign, self.smooth = foreign, smooth
        rank = self.pick([1, 2, 3, 4, 4, 4, 4, 5])
        self.shapes = {}
        self.note(b.input(*[self.pick([1, 2, 3, 4, 6, 8, 8]) for _ in range(rank)]))
        growers = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        growers += [self.grow_convolution, self.grow_binary] * 2 + [
            self.grow_unary,
            self.grow_view,
        ] * 2
        while len(self.shapes) < 12:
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
        if len(shape) not in (3, 4, 5) or not (window := self.window(shape)):
            return None
        groups = self.pick([1, 1, *(g for g in range(1, 9) if shape[1] % g == 0)])
        channels = shape[1] if self.chance() else groups * self.pick([1, 2, 3, 8])
        each = [shape[1] // groups, *window["kernel_shape"]]
        filters = self.operand(channels, *each, scale=math.prod(each) ** -0.5)
        bias = [self.operand(channels)] if self.chance() else []
        return self.b.Conv(x, filters, *bias, group=groups, **window)

    def grow_pool(self, x, shape):
        if len(shape) not in (3, 4, 5) or not (window := self.window(shape)):
            return None
        window["ceil_mode"] = int("pads" in window and self.chance())
        if self.chance():
            return self.b.MaxPool(x, **window)
        counts_padding = self.chance() and not (window["ceil_mode"] and 2 in window["dilations"])
        return self.b.AveragePool(x, count_include_pad=int(counts_padding), **window)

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

    def grow_transposed_convolution(self, x, shape):
        if len(shape) not in (3, 4) or min(shape[2:]) < 3:
            return None
        axes = range(len(shape) - 2)
        groups = self.pick([g for g in (1, 1, 2, shape[1]) if shape[1] % g == 0])
        each, strides = self.pick([1, 3, 8]), [self.pick([1, 2, 3]) for _ in axes]
        filters = self.operand(shape[1], each, *[self.pick([1, 2, 4]) for _ in axes], scale=0.3)
        return self.b.ConvTranspose(
            x,
            filters,
            *([self.operand(groups * each)] if self.chance() else []),
            group=groups,
            strides=strides,
            dilations=[self.pick([1, 1, 2]) for _ in axes],
            pads=[self.pick([0, 1]) for _ in [*axes, *axes]],
            output_padding=[self.pick(range(stride)) for stride in strides],
        )

    def grow_norm(self, x, shape):
        if len(shape) < 3 or math.prod(shape[2:]) < 4:
            return None
        b, axis = self.b, self.pick([1, 2])
        if self.chance(0.3):
            return b.InstanceNormalization(x, *b.values(2, shape[1]), epsilon=0.1)
        if self.chance():
            return b.LayerNormalization(x, *b.values(2, *shape[axis:]), axis=axis, epsilon=0.1)
        centred = b.Sub(x, b.ReduceMean(x, [self.pick([axis, 0])])) if self.chance(0.7) else x
        square = b.Pow(centred, numpy.float32(2)) if self.chance() else b.Mul(centred, centred)
        root = b.Sqrt(b.Add(b.ReduceMean(square, [axis]), numpy.float32(0.1)))
        return b.Div(centred, root) if self.chance() else b.Mul(b.Reciprocal(root), centred)

    def grow_siblings(self, x, shape):
        if not shape:
            return None
        first, second = (self.b.MatMul(x, self.b.values(shape[-1], 8, scale=0.4)) for _ in range(2))
        first = self.b.Mul(self.b.Add(first, self.b.values(8)), numpy.float32(0.5))
        return self.b.Mul(first, self.b.Sigmoid(second))

    def grow_pieces(self, x, shape):
        if not shape or shape[axis := self.some_axis(shape)] % 2:
            return None
        first, second = self.b.Split(x, axis=axis, num_outputs=2, outputs=2)
        pieces = [first, second, self.b.Tanh(second), self.b.Add(first, second)]
        return self.b.Concat(*pieces[self.pick([0, 1]) :: self.pick([1, 1, -1, 2])], axis=axis)

    def grow_lookup(self, x, shape):
        if not shape:
            return None
        b, axis = self.b, self.some_axis(shape)

        def indices(*extents):
            values = b.random.integers(-shape[axis], shape[axis], extents)
            return values if self.chance() else b.input(values=values)

        pads = [self.pick(range(min(size, 3))) for size in shape * 2]
        mode = self.pick(["constant", "edge", "reflect"])
        return self.pick(
            [
                lambda: b.Gather(x, indices(*self.pick([(), (2,), (2, 3)])), axis=axis),
                lambda: b.GatherElements(x, indices(*shape), axis=axis),
                lambda: b.Pad(x, pads, numpy.float32(self.pick([0, 1])), mode=mode),
                lambda: b.Tile(x, [self.pick([1, 1, 2]) for _ in shape]),
                lambda: b.Expand(x, [2, *[3 if size == 1 else 1 for size in shape]]),
                lambda: b.CumSum(x, axis, reverse=self.pick([0, 1]), exclusive=self.pick([0, 1])),
            ]
        )()

    def grow_resize(self, x, shape):
        if len(shape) != 4:
            return None
        if shape[1] % 4 == 0 and self.chance():
            return self.b.DepthToSpace(x, blocksize=2, mode=self.pick(["DCR", "CRD"]))
        sizes = [*shape[:2], *(self.pick([2 * size, size + 1, 3]) for size in shape[2:])]
        coordinates = self.pick(["half_pixel", "asymmetric", "align_corners"])
        mode = self.pick(["nearest", "linear", "cubic"])
        return self.b.Resize(
            x, "", "", sizes, mode=mode, coordinate_transformation_mode=coordinates
        )

    def grow_choice(self, x, shape):
        if self.smooth or not shape:
            return None
        b = self.b
        if self.chance():
            return b.Where(b.Not(b.Less(x, self.operand(shape[-1]))), x, self.operand(*shape))
        levels = b.Cast(b.Mul(x, numpy.float32(3.1415)), to=TensorProto.INT32)
        return b.Cast(b.Mod(levels, numpy.int32(5)), to=TensorProto.FLOAT)

    def grow_foreign(self, x, shape):
        return self.foreign and self.b.QuickGelu(self.b.QuickGelu(x) if self.chance() else x)
