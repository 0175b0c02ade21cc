import collections
import itertools
from pathlib import Path

import numpy
import pytest
import tensorbus as tb
from support.libraries import DTYPES, LAYOUTS, LIBRARIES, NumPy, sample, table

PAIRS = [
    pytest.param(
        device,
        *pair,
        id=f"{device}-{pair[0].name}-{pair[1].name}",
        marks=[] if device == "cpu" else [pytest.mark.gpu],
    )
    for device, libraries in LIBRARIES.items()
    for pair in itertools.product(libraries, repeat=2)
]


def facts(shape, address, strides, dtype):
    """What must agree. An empty array has no address, and an axis of one element no stride."""
    steps = [stride for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    return (tuple(shape), dtype) if 0 in shape else (tuple(shape), dtype, address, steps)


def exchange(producer, consumer, device, name, layout, may_refuse):
    values = sample(name)
    expected = NumPy("cpu").lay_out(values, layout)
    made = producer.lay_out(producer.make(values), layout)
    view = tb.view(made)
    wanted = facts(made.shape, *producer.describe(made))
    assert facts(view.shape, view.ptr, view.strides, view.dtype.name) == wanted
    assert (view.shape, view.dtype, view.device) == (expected.shape, expected.dtype, device)
    try:
        taken = consumer.take(view)
    except Exception:
        if may_refuse:
            return
        raise
    # What a consumer rules out it may copy, but never misread.
    assert may_refuse or facts(taken.shape, *consumer.describe(taken)) == wanted
    got = consumer.read(taken, expected.dtype)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert got.tobytes() == numpy.array(expected).tobytes()


@pytest.mark.parametrize(("device", "producer_type", "consumer_type"), PAIRS)
def test_libraries_agree_on_address_shape_strides_and_values(device, producer_type, consumer_type):
    producer, consumer = producer_type(device), consumer_type(device)
    faults = collections.defaultdict(list)
    for (group, names), layout in itertools.product(DTYPES.items(), LAYOUTS):
        if {group, layout} & set(producer.cannot_make):
            continue
        may_refuse = bool({group, layout} & set(consumer.cannot_take))
        for name in names[:2] if may_refuse else names:
            try:
                exchange(producer, consumer, device, name, layout, may_refuse)
            except Exception as error:
                faults[layout, type(error).__name__].append((name, str(error)[:300]))
    if faults:
        lines = [f"{key} {[n for n, _ in found]}: {found[0][1]}" for key, found in faults.items()]
        pytest.fail("\n".join(lines), pytrace=False)


@pytest.mark.parametrize("device", LIBRARIES)
def test_the_docs_show_the_matrix(device):
    assert table(device) in (Path(__file__).parents[2] / "docs" / "views.md").read_text()
