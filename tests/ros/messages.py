"""Makes and reads ROS 2 messages with `rosbags`, which shares no code with ours."""

import functools
import subprocess

import numpy
import pytest
from ros.arrays import contents, noise  # noqa: F401 (for those who make messages)
from serve.tools import PROGRAMS, ROOT

typesys = pytest.importorskip("rosbags.typesys")

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
CLOUD = "sensor_msgs/msg/PointCloud2"
TENSOR = "tensor_msgs/msg/ExperimentalTensor"
TENSORS = "tensorbus_msgs/msg/Tensors"
DETECTIONS = "vision_msgs/msg/Detection2DArray"
STAMP = 1_700_000_000_123_456_789
FIELD_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]


@functools.cache
def store():
    types = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
    for package in ROOT / "ros/tensorbus_msgs", ROOT / "tests/ort/tensor_msgs":
        found = {}
        for path in package.glob("msg/*.msg"):
            found |= typesys.get_types_from_msg(path.read_text(), f"{package.name}/msg/{path.stem}")
        types.register(found)
    return types


@functools.cache
def store_of_schema(name):
    """From our own schema of the type, for those that `rosbags` lacks. A test checks its hash."""
    described = subprocess.check_output([PROGRAMS / "ros_transcode", name], text=True)
    types = typesys.get_typestore(typesys.Stores.EMPTY)
    types.register(typesys.get_types_from_msg(described.split("\n", 3)[3], name))
    return types


def make(type_name, *fields):
    return store().types[type_name](*fields)


def serialize(message, little_endian=True):
    return bytes(store().serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def deserialize(data, type_name):
    return store().deserialize_cdr(data, type_name)


def octets(array):
    return numpy.frombuffer(array.tobytes(), "uint8")


def header(stamp=STAMP, frame="cam0"):
    time = make("builtin_interfaces/msg/Time", *divmod(stamp, 10**9))
    return make("std_msgs/msg/Header", time, frame)


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def image(array, encoding, padding=0, order="<", **stamp_and_frame):
    rows = array.view(f"u{array.itemsize}").astype(f"{order}u{array.itemsize}")
    rows = octets(rows).reshape(len(array), array[0].nbytes)
    rows = numpy.pad(rows, [(0, 0), (0, padding)], constant_values=0xEE)
    height = len(array) * 2 // 3 if encoding.startswith("nv") else len(array)
    sizes = height, array.shape[1], encoding, int(order == ">"), rows.shape[1]
    return make(IMAGE, header(**stamp_and_frame), *sizes, rows.ravel())


def cloud(points, row_padding=0):
    """From a structured array [H, W]."""
    fields = [
        make(
            "sensor_msgs/msg/PointField",
            name,
            offset,
            FIELD_TYPES.index(dtype.base.str[1:]) + 1,
            int(numpy.prod(dtype.shape)),
        )
        for name, (dtype, offset) in points.dtype.fields.items()
    ]
    height, width = points.shape
    rows = octets(points).reshape(height, width * points.itemsize)
    rows = numpy.pad(rows, [(0, 0), (0, row_padding)])
    big = points.dtype[0].base.byteorder == ">"
    steps = points.itemsize, rows.shape[1]
    return make(CLOUD, header(), height, width, fields, big, *steps, rows.ravel(), True)


def points_of(message):
    """A structured array [H, W]."""
    formats = [
        (FIELD_TYPES[f.datatype - 1], (f.count,) if f.count > 1 else ()) for f in message.fields
    ]
    layout = {
        "names": [field.name for field in message.fields],
        "offsets": [field.offset for field in message.fields],
        "formats": formats,
        "itemsize": message.point_step,
    }
    assert message.row_step == message.width * message.point_step
    return numpy.frombuffer(message.data, numpy.dtype(layout)).reshape(
        message.height, message.width
    )


def tensor(data, shape, strides=(), offset=0, dtype=(2, 32, 1)):
    layout = numpy.array(shape, "int64"), numpy.array(strides, "int64")
    return make(TENSOR, *dtype, *layout, offset, octets(data))


def tensors(arrays, sequence=7, era=0, **stamp_and_frame):
    named = [
        make(
            "tensorbus_msgs/msg/NamedTensor",
            name,
            array.dtype.name,
            numpy.array(array.shape, "int64"),
            octets(array),
        )
        for name, array in arrays.items()
    ]
    return make(TENSORS, header(**stamp_and_frame), era, sequence, named)


def arrays_of(message):
    return {t.name: numpy.frombuffer(t.data, t.dtype).reshape(t.shape) for t in message.tensors}
