"""Where Python or NumPy would guess a value, it is the right one or an error."""

import weakref

import ml_dtypes
import numpy
import pytest
import tensorbus as tb
import torch


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", ml_dtypes.bfloat16])
@pytest.mark.parametrize("number", [0, 55, 200])
def test_one_element_converts_as_in_numpy(dtype, number):
    array = numpy.array([1, number]).astype(dtype)
    for tensor in tb.view(array)[1], tb.view(array)[1:]:
        for convert in bool, int, float:
            assert convert(tensor) == convert(array[1])


@pytest.mark.parametrize("convert", [bool, int, float])
@pytest.mark.parametrize("data", [b"12", b""])
def test_any_other_number_of_elements_is_refused(convert, data):
    with pytest.raises(ValueError, match="is not one value"):
        convert(tb.view(data))


@pytest.mark.parametrize(
    "other",
    [7, 7.0, True, [7], (7,), b"\7", tb.view(numpy.array([7])), torch.tensor([7])],
    ids=repr,
)
def test_a_comparison_is_refused_and_not_false(other):
    tensor = tb.view(numpy.array([7]))
    for compare in (lambda: tensor == other, lambda: other != tensor, lambda: tensor < other):
        with pytest.raises(TypeError, match=r"compare numpy\.asarray"):
            compare()


def test_numpy_compares_the_elements():
    assert (tb.view(numpy.array([0, 7])) == numpy.array([7, 7])).tolist() == [False, True]
    assert tb.view(numpy.array(7)) == numpy.float64(7)


def test_a_tensor_is_still_a_key():
    one, other = tb.view(b"a"), tb.view(b"a")
    for table in {one: 1, other: 2}, weakref.WeakKeyDictionary({one: 1, other: 2}):
        assert (table[one], table[other]) == (1, 2)
    assert one not in (None, "a")


def test_numpy_takes_a_message_for_its_only_tensor():
    with tb.Subscriber("t") as sub, tb.Publisher("t") as pub:
        with pub.loan(2, "float32") as loan:
            numpy.asarray(loan)[:] = 0.25, 0.75
        message = sub.receive(1)
        assert numpy.argmax(message) == 1
        assert numpy.asarray(message).ctypes.data == message.tensor.ptr
        pub.send({"a": b"1", "b": b"2"})
        with pytest.raises(ValueError, match="'a'"):
            numpy.asarray(sub.receive(1))
