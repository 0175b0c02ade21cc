import dataclasses
import subprocess

import numpy
import pytest
from ros.messages import CLOUD, COMPRESSED, DETECTIONS, IMAGE, TENSOR, TENSORS, contents, noise
from serve.tools import PROGRAMS

from ros import messages as m

# By ROS 2 Kilted's rosidl_generator_type_description, from vision_msgs' own .msg files.
DETECTIONS_HASH = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"

ENCODINGS = {
    **dict.fromkeys(["rgb8", "bgr8", "8UC3"], ("u1", (3,))),
    **dict.fromkeys(["rgba8", "bgra8"], ("u1", (4,))),
    **dict.fromkeys(["rgb16", "bgr16"], ("u2", (3,))),
    **dict.fromkeys(["rgba16", "bgra16"], ("u2", (4,))),
    **dict.fromkeys(["mono8", "bayer_rggb8", "bayer_grbg8", "nv12", "nv21", "8UC"], ("u1", ())),
    **dict.fromkeys(["mono16", "16UC1", "bayer_bggr16", "bayer_gbrg16"], ("u2", ())),
    **dict.fromkeys(["yuyv", "uyvy", "yuv422", "yuv422_yuy2"], ("u1", (2,))),
    "8SC2": ("i1", (2,)),
    "16SC4": ("i2", (4,)),
    "16FC1": ("f2", ()),
    "32SC1": ("i4", ()),
    "32FC1": ("f4", ()),
    "32FC13": ("f4", (13,)),
    "64FC3": ("f8", (3,)),
}
PICTURE = m.image(noise((4, 6, 3), "u1"), "rgb8")
NV12 = m.image(noise((6, 8), "u1"), "nv12")
XYZ = [("x", "f4"), ("y", "f4"), ("z", "f4")]
POINTS = m.cloud(noise((2, 5), XYZ))
FLOATS = numpy.arange(24, dtype="f4")
FOUND = {
    "boxes": numpy.array([[10, 20, 30, 60], [0.5, 1, 2, 4]], "f4"),
    "scores": numpy.array([0.75, 0.25], "f4"),
    "labels": numpy.array([3, 1234]),
}
changed = dataclasses.replace


def run(*arguments, data=b""):
    return subprocess.run([PROGRAMS / "ros_transcode", *arguments], input=data, capture_output=True)


def convert(message, to, *flags, little_endian=True):
    done = run(message.__msgtype__, to, *flags, data=m.serialize(message, little_endian))
    assert done.returncode == 0, done.stderr
    return done.stdout


def decoded(message, **keywords):
    return m.arrays_of(m.deserialize(convert(message, TENSORS, **keywords), TENSORS))


@pytest.mark.parametrize("name", [IMAGE, COMPRESSED, CLOUD, TENSOR, TENSORS, DETECTIONS])
def test_names_hashes_and_schemas_are_those_of_ros(name):
    package, _, short = name.split("/")
    dds_name = f"{package}::msg::dds_::{short}_"
    expected = DETECTIONS_HASH if name == DETECTIONS else m.store().hash_rihs01(name)
    for spelling in name, dds_name, f"{package}/{short}":
        assert run(spelling).stdout.decode().split("\n")[:3] == [name, dds_name, expected]
    assert m.store_of_schema(name).hash_rihs01(name) == expected


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_images_go_both_ways(encoding):
    dtype, channels = ENCODINGS[encoding]
    array = noise((6, 10, *channels), dtype)
    plain = m.image(array, encoding)
    assert contents(decoded(plain)) == contents({encoding: array})
    awkward = m.image(array, encoding, padding=5, order=">")
    assert convert(awkward, IMAGE, little_endian=False) == m.serialize(plain)
    assert convert(plain, IMAGE, "big") == m.serialize(plain, little_endian=False)


def test_nv12_is_read_however_a_driver_describes_it():
    for message in changed(NV12, height=6), changed(NV12, step=12):
        assert convert(message, IMAGE) == m.serialize(NV12)


@pytest.mark.parametrize(
    ("dtype", "channels", "flags", "encoding"),
    [
        ("u1", (3,), [], "rgb8"),
        ("u1", (3,), ["bgr"], "bgr8"),
        ("u2", (4,), ["bgr"], "bgra16"),
        ("u1", (1,), ["bgr"], "mono8"),
        ("u1", (2,), [], "8UC2"),
        ("u2", (), [], "16UC1"),
        ("f4", (), [], "32FC1"),
    ],
)
def test_an_image_of_another_name_gets_the_usual_encoding(dtype, channels, flags, encoding):
    array = noise((4, 5, *channels), dtype)
    assert convert(m.tensors({"a": array}), IMAGE, *flags) == m.serialize(m.image(array, encoding))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("offsets", [[0, 4, 8], [8, 0, 40]])
@pytest.mark.parametrize(("shape", "leading"), [((1, 7), (7,)), ((3, 4), (3, 4)), ((0, 0), (0,))])
def test_a_cloud_becomes_xyz_and_a_tensor_for_each_other_field(order, offsets, shape, leading):
    others = {"intensity": ("f4", 16), "ring": ("u2", 20), "time": ("f8", 22), "echo": ("3i2", 32)}
    formats = ["f4"] * 3 + [code for code, _ in others.values()]
    layout = {
        "names": ["x", "y", "z", *others],
        "formats": [numpy.dtype(code).newbyteorder(order) for code in formats],
        "offsets": offsets + [offset for _, offset in others.values()],
        "itemsize": 48,
    }
    points = noise(shape, layout)

    def column(name):
        array = points[name].reshape(leading + points[name].shape[2:])
        return array.byteswap().view(array.dtype.newbyteorder()) if order == ">" else array

    expected = {"xyz": numpy.stack([column(axis) for axis in "xyz"], -1)}
    expected |= {name: column(name) for name in others}
    message = m.cloud(points, row_padding=3)
    assert contents(decoded(message, little_endian=order == "<")) == contents(expected)

    written = m.deserialize(convert(m.tensors(expected), CLOUD), CLOUD)
    assert [field.offset for field in written.fields] == [0, 4, 8, 12, 16, 24, 32]
    for name in layout["names"]:
        assert m.points_of(written)[name].tobytes() == column(name).tobytes()
    assert contents(decoded(written)) == contents(expected)


def test_clouds_are_read_as_drivers_really_fill_them():
    points = noise((1, 5), [*XYZ, ("_", "4u1")])
    message = m.cloud(points)
    fields = [changed(field, count=0) for field in message.fields[:3]] + message.fields[3:] * 2
    xyz = numpy.stack([points[0][axis] for axis in "xyz"], -1)
    assert contents(decoded(changed(message, fields=fields, row_step=0))) == contents({"xyz": xyz})
    flat = noise((1, 5), XYZ[:2])
    assert contents(decoded(m.cloud(flat))) == contents({"x": flat[0]["x"], "y": flat[0]["y"]})


def test_one_tensor_of_four_columns_is_a_cloud_with_intensity():
    scan = FLOATS.reshape(6, 4)
    points = m.points_of(m.deserialize(convert(m.tensors({"scan": scan}), CLOUD), CLOUD))
    assert points.dtype.names == ("x", "y", "z", "intensity")
    assert points.tobytes() == scan.tobytes()


@pytest.mark.parametrize(
    ("shape", "strides", "offset", "expected"),
    [
        ((2, 3, 4), (), 0, FLOATS.reshape(2, 3, 4)),
        ((4, 6), (1, 4), 0, FLOATS.reshape(6, 4).T),
        ((3, 1), (-2, 2**62), 40, FLOATS[10:5:-2, None]),
        ((2, 3), (0, 1), 4, numpy.tile(FLOATS[1:4], (2, 1))),
        ((2,), (), 3, numpy.frombuffer(FLOATS.tobytes()[3:11], "f4")),
        ((), (), 92, numpy.array(23, "f4")),
        ((0, 3), (7, 7), 0, numpy.zeros((0, 3), "f4")),
        ((1,) * 63 + (2,), (5,) * 64, 0, FLOATS[:6:5].reshape((1,) * 63 + (2,))),
    ],
)
def test_a_tensor_is_read_by_its_strides_and_offset(shape, strides, offset, expected):
    for little_endian in True, False:
        found = decoded(m.tensor(FLOATS, shape, strides, offset), little_endian=little_endian)
        assert contents(found) == contents({"tensor": expected})


def test_a_tensor_is_written_with_its_strides():
    array = noise((2, 3), "bfloat16")
    expected = m.tensor(array, (2, 3), (3, 1), dtype=(4, 16, 1))
    assert convert(m.tensors({"a": array}), TENSOR) == m.serialize(expected)


def test_our_own_type_keeps_everything_in_both_byte_orders():
    arrays = {"a/b é": noise(3, "u1"), "": noise((), "c16"), "none": noise((0, 2), "float8_e5m2")}
    for stamp, era in (m.STAMP, 0), (-1, 0), (5, 2), (5, -2):
        message = m.tensors(arrays, 2**64 - 1, era, stamp=stamp, frame="")
        assert convert(message, TENSORS, little_endian=False) == m.serialize(message)
        assert convert(message, TENSORS, "big") == m.serialize(message, little_endian=False)


def test_padding_is_announced_in_the_encapsulation():
    message = m.image(noise((1, 1), "u1"), "mono8")
    assert convert(message, IMAGE, "padded") == b"\0\1\0\3" + m.serialize(message)[4:] + bytes(3)


@pytest.mark.parametrize("flags", [[], ["big"]])
def test_detections_have_centres_sizes_and_classes(flags):
    types = m.store_of_schema(DETECTIONS)
    data = convert(m.tensors(FOUND), DETECTIONS, *flags)
    array = types.deserialize_cdr(data, DETECTIONS)
    assert bytes(types.serialize_cdr(array, DETECTIONS, little_endian=not flags)) == data
    rows = []
    for found in array.detections:
        assert (m.stamp_of(found), found.header.frame_id) == (m.stamp_of(array), "cam0")
        (result,), box = found.results, found.bbox
        assert result.pose.pose.orientation.w == 1
        place = box.center.position.x, box.center.position.y, box.size_x, box.size_y
        rows.append((result.hypothesis.class_id, result.hypothesis.score, *place))
    assert m.stamp_of(array) == m.STAMP
    assert rows == [("3", 0.75, 20, 40, 20, 40), ("1234", 0.25, 1.25, 2.5, 1.5, 3)]


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"tensor": noise((4, 4, 3), "u1")}, IMAGE),
        ({"tensor": noise((32, 48), "f4")}, IMAGE),
        ({"32FC2": noise((2, 2, 2), "f4")}, IMAGE),
        ({"xyz": noise((4, 3), "f4"), "ring": noise(4, "u2")}, CLOUD),
        (FOUND, DETECTIONS),
        (FOUND | {"masks": noise(2, "u1")}, TENSORS),
        ({"logits": noise((1, 1000), "f4")}, TENSORS),
        ({"rgb8": noise((4, 4), "u1")}, TENSORS),
        ({"nv12": noise((4, 4), "u1")}, TENSORS),
        ({"xyz": noise((4, 3), "f4"), "x": noise(4, "f4")}, TENSORS),
        ({"xyz": noise((4, 3), "f4"), "pose": noise((3, 4), "f4")}, TENSORS),
    ],
)
def test_the_natural_type(arrays, expected):
    assert convert(m.tensors(arrays), "natural").split(b"\n")[0].decode() == expected


def with_field(**change):
    return changed(POINTS, fields=[changed(POINTS.fields[0], **change), *POINTS.fields[1:]])


def with_tensor(**change):
    message = m.tensors({"a": FLOATS})
    return changed(message, tensors=[changed(message.tensors[0], **change)])


MALFORMED = [
    (changed(PICTURE, encoding="h264"), "encoding is 'h264'"),
    (changed(PICTURE, encoding="8UC0"), "encoding is '8UC0'"),
    (changed(PICTURE, step=17), "has 18 bytes, but the image's step is 17"),
    (changed(PICTURE, height=5), "5 rows of 18 bytes, but only 72"),
    (changed(PICTURE, height=2**32 - 1, step=2**32 - 1), "but only 72"),
    (changed(NV12, height=5), "even sides"),
    (changed(POINTS, row_step=59), "row_step is 59"),
    (changed(POINTS, height=3), "only 120 bytes"),
    (changed(POINTS, width=2**32 - 1, point_step=2**32 - 1), "overflows"),
    (changed(POINTS, fields=[]), "no fields"),
    (changed(POINTS, fields=POINTS.fields * 86), "258 elements"),
    (changed(POINTS, fields=[changed(POINTS.fields[0], name=c) for c in "abcdefg"]), "overlap"),
    (with_field(offset=9), "'x' ends at byte 13"),
    (with_field(datatype=99), "unknown datatype 99"),
    (with_field(name="y"), "two fields are named 'y'"),
    (m.tensor(FLOATS, (25,)), "the data has 96 bytes"),
    (m.tensor(FLOATS, (24,), offset=1), "the data has 96 bytes"),
    (m.tensor(FLOATS, (1,), offset=2**64 - 1), "the data has 96 bytes"),
    (m.tensor(FLOATS, (3,), (-1,), 4), "from byte -8"),
    (m.tensor(FLOATS, (2**62,)), "overflows"),
    (m.tensor(FLOATS, (-1,)), "negative"),
    (m.tensor(FLOATS, (2, 3), (1,)), "differ in length"),
    (m.tensor(FLOATS, (2**40,), (0,)), "make 4.0 TiB from 96 bytes"),
    (m.tensor(FLOATS, (1,) * 65), "at most 64"),
    (m.tensor(FLOATS, (1,), dtype=(2, 24, 1)), "no dtype"),
    (m.tensor(FLOATS, (2,), (2,), dtype=(0, 4, 1)), "must be contiguous"),
    (m.tensors({}), "no tensors"),
    (m.tensors({"a": FLOATS}, era=3), "stamp does not fit"),
    (with_tensor(dtype="float"), "'float' is no dtype"),
    (with_tensor(dtype="float64"), "of 192 bytes, but its data has 96"),
]


@pytest.mark.parametrize(("message", "cause"), MALFORMED, ids=[cause for _, cause in MALFORMED])
def test_a_malformed_message_is_refused_with_its_cause(message, cause):
    error = run(message.__msgtype__, TENSORS, data=m.serialize(message)).stderr.decode()
    assert error.startswith("DecodeError")
    assert cause in error


def test_what_is_cut_off_or_no_plain_cdr_is_refused():
    whole = m.serialize(PICTURE)
    for data, cause in (
        (b"", b"too few"),
        (whole[:-1], b"its data needs 72 bytes, but 71 are left"),
        (whole[:14], b"its frame_id needs"),
        (b"\0\7" + whole[2:], b"not plain XCDR1"),
        (whole.replace(b"cam0\0", b"cam0!"), b"does not end with a NUL"),
    ):
        assert cause in run(IMAGE, TENSORS, data=data).stderr


@pytest.mark.parametrize("name", [IMAGE, CLOUD, TENSOR, DETECTIONS])
def test_a_type_says_what_it_takes(name):
    error = run(TENSORS, name, data=m.serialize(m.tensors({"a": FLOATS, "b": FLOATS[:2]}))).stderr
    assert error.decode().startswith(f"EncodeError: {name} takes")
    assert error.endswith(b"but the message has 'a' float32 [24], 'b' float32 [2]")


def test_a_stamp_is_never_cut_to_fit_a_header():
    data = m.serialize(m.tensors({"mono8": noise((2, 2), "u1")}, era=1))
    assert b"1901 to 2038" in run(TENSORS, IMAGE, data=data).stderr
    assert run(TENSORS, "natural", data=data).stdout.startswith(TENSORS.encode())
