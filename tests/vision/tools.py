import numpy
import pytest
import tensorbus as tb

GPU = "cuda:0"
on_every_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param(GPU, marks=pytest.mark.gpu)]
)


def noise(*shape, seed=0):
    """The hardest picture to resize: any wrong weight shows."""
    return numpy.random.default_rng(seed).integers(0, 256, shape, numpy.uint8)


def on(device, array):
    if device == "cpu":
        return array
    tensor = tb.allocate(array.shape, array.dtype, device)
    tb.copy(tensor, array)
    return tensor


def fetch(tensor):
    array = numpy.empty(tensor.shape, tensor.dtype)
    tb.copy(array, tensor)
    return array


def pixels(frame, size, **options):
    """The input as an image of floats, [H, W, 3]."""
    tensor, _ = tb.vision.preprocess(frame, size, **options)
    return fetch(tensor)[0].transpose(1, 2, 0)


def largest_gap(a, b):
    assert a.shape == b.shape
    return numpy.abs(a.astype(float) - b.astype(float)).max()


def unscaled(width, height):
    size, whole = (width, height), (0, 0, width, height)
    return tb.vision.Geometry(size, size, whole, whole)
