"""View operations and copies, compared with NumPy on generated layouts."""

import math

import numpy
import pytest
import tensorbus as tb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support.script import run_script

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
DTYPES = st.sampled_from(["uint8", "int16", "float32", "int64", "complex128"])
SHAPES = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)


@st.composite
def arrays(draw, shape=None, dtype=None, repeats=True):
    """Part of a larger array, its `base`: permuted, stepped, reversed and perhaps broadcast."""
    shape = draw(SHAPES) if shape is None else shape
    dtype = dtype or draw(DTYPES)
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1, -2])) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    whole = [shape[axis] * abs(steps[axis]) + draw(st.integers(0, 1)) for axis in order]
    base = (numpy.arange(math.prod(whole)) % 251 + 1).astype(dtype)
    array = base.reshape(whole).transpose(numpy.argsort(order))
    array = array[(*(slice(None, None, step) for step in steps), ...)]
    kept = [min(n, 1) if repeats and draw(st.integers(0, 7)) == 7 else n for n in shape]
    array = array[(*map(slice, kept), ...)]
    return array if array.shape == shape else numpy.broadcast_to(array, shape)


def assert_same(view, array):
    assert (view.shape, view.dtype, view.nbytes) == (array.shape, array.dtype, array.nbytes)
    assert view.is_contiguous == array.flags.c_contiguous
    assert view.is_fortran_contiguous == array.flags.f_contiguous
    if array.size:
        assert view.ptr == array.ctypes.data
        for extent, ours, theirs in zip(view.shape, view.strides, array.strides, strict=True):
            assert extent == 1 or ours * view.itemsize == theirs
    assert numpy.asarray(view).tobytes() == array.tobytes()


def assert_same_outcome(ours, theirs):
    try:
        expected = theirs()
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            ours()
    else:
        assert_same(ours(), expected)


@seeded
@given(arrays(), st.data())
def test_indexing_matches_numpy(array, data):
    far = st.none() | st.integers(-8, 8) | st.sampled_from([-(2**70), 2**70])
    near = st.none() | st.integers(-3, 3)
    part = st.integers(-4, 4) | st.builds(slice, far, far, near) | st.sampled_from([None, ...])
    key = tuple(data.draw(st.lists(part, max_size=array.ndim + 1)))
    whole = key if ... in key else (*key, ...)  # So that NumPy gives no scalar.
    try:
        expected = array[whole]
    except (ValueError, IndexError):
        with pytest.raises((ValueError, IndexError)):
            tb.view(array)[key]
    else:
        assert_same(tb.view(array)[key], expected)


@seeded
@given(arrays(), st.data())
def test_reshape_succeeds_exactly_where_numpy_needs_no_copy(array, data):
    factors = [f for n in array.shape for f in {4: [2, 2], 6: [2, 3]}.get(n, [n])]
    shape = [1]
    for factor in data.draw(st.just(factors) | st.permutations(factors)):
        shape[-1:] = data.draw(st.sampled_from([[shape[-1] * factor], [shape[-1], factor]]))
    if data.draw(st.booleans()):
        shape[data.draw(st.integers(0, len(shape) - 1))] = -1
    assert_same_outcome(
        lambda: tb.view(array).reshape(shape), lambda: array.reshape(shape, copy=False)
    )


@seeded
@given(arrays(), st.data())
def test_permute_and_broadcast_match_numpy(array, data):
    axes = [
        axis - array.ndim * (axis % 2) for axis in data.draw(st.permutations(range(array.ndim)))
    ]
    assert_same(tb.view(array).permute(*axes), array.transpose(axes))
    stretched = tuple(data.draw(st.sampled_from([n, n, 3])) for n in array.shape)
    shape = data.draw(SHAPES)[:1] + stretched
    assert_same_outcome(
        lambda: tb.view(array).broadcast_to(shape), lambda: numpy.broadcast_to(array, shape)
    )


@seeded
@given(arrays(), DTYPES)
def test_reinterpret_matches_numpy(array, dtype):
    def expressible():
        result = array.view(dtype)
        pairs = zip(result.shape, result.strides, strict=True)
        if result.size and any(n > 1 and stride % result.itemsize for n, stride in pairs):
            raise ValueError("strides that are no multiple of the item size")
        return result

    assert_same_outcome(lambda: tb.view(array).reinterpret(dtype), expressible)


@seeded
@given(st.data(), SHAPES, DTYPES, st.booleans())
def test_copy_matches_numpy_and_writes_nothing_else(data, shape, dtype, swapped):
    source = data.draw(arrays(shape, numpy.dtype(dtype).newbyteorder(">" if swapped else "<")))
    destination = data.draw(arrays(shape, dtype, repeats=False))
    base = destination.base
    before = base.copy()
    numpy.copyto(destination, source)
    expected, base[:] = base.copy(), before
    tb.copy(destination, source)
    assert base.tobytes() == expected.tobytes()


@seeded
@given(st.integers(1, 9), st.data())
def test_an_overlapping_copy_reads_the_old_values(side, data):
    def window(array, turn, row, column, step):
        return (array.T if turn else array)[row : row + side, column : column + side][::step]

    places = st.tuples(
        st.booleans(), st.integers(0, 2), st.integers(0, 2), st.sampled_from([1, -1])
    )
    to, source = data.draw(places), data.draw(places)
    ours = numpy.arange((side + 2) ** 2).reshape(side + 2, -1)
    theirs = ours.copy()
    tb.copy(window(ours, *to), window(ours, *source))
    window(theirs, *to)[:] = window(theirs, *source).copy()
    assert ours.tobytes() == theirs.tobytes()


def test_what_would_need_a_copy_or_a_cast_raises():
    x = numpy.zeros((3, 4), "float32")
    for key in [[0, 1], numpy.array([0]), True, 1.0]:
        with pytest.raises(TypeError, match="integers, slices"):
            tb.view(x)[key]
    with pytest.raises(ValueError, match="shapes and dtypes must be equal"):
        tb.copy(x, x.astype("float64"))
    with pytest.raises(ValueError, match="read-only"):
        tb.copy(b"abc", b"xyz")


def test_a_forked_child_copies_with_threads_of_its_own():
    run_script(
        """
        import os, signal
        source = os.urandom(8 << 20)
        def copies():
            destination = bytearray(len(source))
            tb.copy(destination, source)
            return destination == source and len(os.listdir("/proc/self/task")) == 3
        assert copies()
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(not copies())
        assert os.waitpid(child, 0)[1] == 0
        """,
        TENSORBUS_COPY_THREADS="3",
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
