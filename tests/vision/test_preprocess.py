import cv2
import ml_dtypes
import numpy
import pytest
import tensorbus as tb
from PIL import Image

from vision.tools import GPU, fetch, largest_gap, noise, on, on_every_device, pixels

# From a frame's size to an input's. The last two need many taps, and several chunks on a GPU.
SIZES = [
    ((97, 61), (32, 24)),
    ((96, 60), (32, 20)),
    ((13, 9), (300, 31)),
    ((40, 7), (11, 23)),
    ((33, 17), (33, 17)),
    ((1, 1), (5, 4)),
    ((700, 30), (90, 2)),
    ((1500, 5), (2, 1)),
]


def pillow_in_floats(frame, size):
    planes = [Image.fromarray(frame[..., i].astype("float32")) for i in range(3)]
    return numpy.dstack([plane.resize(size, Image.BILINEAR) for plane in planes])


@on_every_device
@pytest.mark.parametrize(("source", "size"), SIZES)
def test_each_filter_matches_its_library(device, source, size):
    frame = noise(*source[::-1], 3)
    there = on(device, frame)
    ours = pixels(there, size)
    assert largest_gap(ours, pillow_in_floats(frame, size)) < 2e-3
    # On uint8 they round, Pillow after each of its two passes.
    assert (
        largest_gap(ours, numpy.array(Image.fromarray(frame).resize(size, Image.BILINEAR))) < 1.01
    )
    ours = pixels(there, size, filter="bilinear")
    assert largest_gap(ours, cv2.resize(frame.astype("float32"), size)) < 0.02
    assert largest_gap(ours, cv2.resize(frame, size)) < 1
    nearest = cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST)
    assert largest_gap(pixels(there, size, filter="nearest"), nearest) == 0


def test_a_frame_that_is_not_resized_keeps_its_values_exactly():
    for side in range(1, 100):
        frame = noise(side, side, 3)
        assert largest_gap(pixels(frame, (side, side)), frame) == 0


def test_nearest_picks_opencvs_pixel_at_every_ratio():
    for source in range(1, 60):
        frame = numpy.arange(source, dtype="uint8")[None]
        for width in range(1, 60):
            wanted = cv2.resize(frame, (width, 1), interpolation=cv2.INTER_NEAREST)
            assert largest_gap(pixels(frame, (width, 1), filter="nearest")[..., 0], wanted) == 0


@pytest.mark.parametrize("shape", [(270, 480), (333, 250), (40, 41)])
def test_the_centre_crop_is_torchvisions_for_imagenet(shape):
    from torchvision import transforms

    frame = noise(*shape, 3)
    std = [0.229, 0.224, 0.225]
    steps = [transforms.Resize(64), transforms.CenterCrop(56), transforms.ToTensor()]
    steps.append(transforms.Normalize([0.485, 0.456, 0.406], std))
    wanted = transforms.Compose(steps)(Image.fromarray(frame)).numpy().transpose(1, 2, 0)
    ours = pixels(frame, (56, 56), fit="center_crop", crop_fraction=0.875, normalize="imagenet")
    assert largest_gap(ours, wanted) < 1.01 / 255 / min(std)


@on_every_device
def test_a_letterbox_pads_both_sides_of_a_crop(device):
    frame = noise(60, 90, 3)
    for crop, target in {(3, 5, 80, 33): (0, 9, 32, 13), (7, 0, 21, 60): (10, 0, 11, 32)}.items():
        options = {"crop": crop, "fit": "letterbox", "pad": 51, "normalize": "unit"}
        tensor, geometry = tb.vision.preprocess(on(device, frame), (32, 32), **options)
        assert geometry == ((90, 60), (32, 32), crop, target)
        (left, top, width, height), (x, y, *size) = crop, target
        wanted = numpy.full((32, 32, 3), 51.0)
        part = frame[top : top + height, left : left + width]
        wanted[y : y + size[1], x : x + size[0]] = pillow_in_floats(part, size)
        assert largest_gap(fetch(tensor)[0].transpose(1, 2, 0), wanted / 255) < 1e-5


@on_every_device
@pytest.mark.parametrize(
    ("format", "shape", "code"),
    [
        ("bgr8", (20, 38, 3), cv2.COLOR_BGR2RGB),
        ("rgba8", (20, 38, 4), cv2.COLOR_RGBA2RGB),
        ("bgra8", (20, 38, 4), cv2.COLOR_BGRA2RGB),
        ("mono8", (20, 38), cv2.COLOR_GRAY2RGB),
        ("nv12", (30, 38), cv2.COLOR_YUV2RGB_NV12),
        ("yuyv", (20, 38, 2), cv2.COLOR_YUV2RGB_YUYV),
        ("uyvy", (20, 38, 2), cv2.COLOR_YUV2RGB_UYVY),
        ("yuv422", (20, 38, 2), cv2.COLOR_YUV2RGB_UYVY),
    ],
)
def test_each_format_gives_what_opencv_converts_it_to(device, format, shape, code):
    padded = noise(shape[0], 45, *shape[2:])
    frame = tb.view(on(device, padded))[:, :38]
    rgb = cv2.cvtColor(padded[:, :38].copy(), code)
    tolerance = 1.001 if format in ("nv12", "yuyv", "uyvy", "yuv422") else 1e-3
    for size, crop in [((38, 20), None), ((9, 7), None), ((30, 30), (3, 5, 31, 12))]:
        ours = pixels(frame, size, format=format, crop=crop)
        assert largest_gap(ours, pixels(rgb, size, crop=crop)) < tolerance


@on_every_device
@pytest.mark.parametrize(
    ("yuv", "red", "green", "grey"),
    [
        ("bt601", (81, 90, 240), (145, 54, 34), 126),
        ("bt709", (63, 102, 240), (173, 42, 26), 126),
        ("bt601_full", (76, 85, 255), (150, 44, 21), 128),
        ("bt709_full", (54, 99, 255), (182, 30, 12), 128),
    ],
)
def test_each_yuv_matrix_decodes_its_standards_colour_bars(device, yuv, red, green, grey):
    bars = [[y, u, y, v] * 5 for y, u, v in (red, green, (grey, 128, 128))]
    frame = on(device, numpy.array(bars, "uint8").reshape(3, 10, 2))
    wanted = numpy.array([[[255, 0, 0]], [[0, 255, 0]], [[128] * 3]]).repeat(10, axis=1)
    assert largest_gap(pixels(frame, (10, 3), format="yuyv", yuv=yuv), wanted) <= 1


@on_every_device
def test_a_frame_may_have_any_strides(device):
    frame = noise(30, 44, 4)
    cuts = numpy.s_[::-1, :, :3], numpy.s_[:, ::-1], numpy.s_[..., 2::-1], numpy.s_[::2, ::3, 1:]
    for cut in (*cuts, numpy.s_[..., 1], numpy.s_[None, ..., 1], numpy.s_[None]):
        wanted = pixels(frame[cut].copy(), (17, 11))
        assert largest_gap(pixels(tb.view(on(device, frame))[cut], (17, 11)), wanted) < 1e-3
    for format, cut in [("nv12", numpy.s_[..., 0]), ("yuyv", numpy.s_[..., ::2])]:
        wanted = pixels(frame[cut].copy(), (17, 11), format=format)
        ours = pixels(tb.view(on(device, frame))[cut], (17, 11), format=format)
        assert largest_gap(ours, wanted) < 1e-3


def test_planes_and_repeated_pixels_are_frames_too():
    planar = noise(3, 30, 44).transpose(1, 2, 0)
    for frame in planar, planar[:1, :1], numpy.broadcast_to(noise(30, 1, 3), (30, 44, 3)):
        assert largest_gap(pixels(frame, (9, 9)), pixels(frame.copy(), (9, 9))) < 1e-3


@on_every_device
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("to_bgr", [False, True])
def test_each_dtype_is_the_float_result_rounded(device, layout, to_bgr):
    frame = noise(30, 44, 3)
    plain = pillow_in_floats(frame, (21, 10))[None, ..., :: -1 if to_bgr else 1]
    mean, std = numpy.array([0.1, 0.5, 0.9]), numpy.array([0.2, 0.3, 0.4])
    axes = (0, 1, 2, 3) if layout == "nhwc" else (0, 3, 1, 2)
    options = {"layout": layout, "to_bgr": to_bgr}
    for dtype, error in [("float32", 0), ("float16", 2**-11), (ml_dtypes.bfloat16, 2**-8)]:
        tensor, _ = tb.vision.preprocess(
            on(device, frame), (21, 10), normalize=(mean, std), dtype=dtype, **options
        )
        assert (tensor.dtype, tensor.device) == (dtype, device)
        wanted = ((plain / 255 - mean) / std).transpose(axes)
        numpy.testing.assert_allclose(fetch(tensor).astype(float), wanted, error, 1e-5)
    tensor, _ = tb.vision.preprocess(on(device, frame), (21, 10), dtype="uint8", **options)
    assert largest_gap(fetch(tensor), plain.transpose(axes)) < 0.501


@on_every_device
def test_an_input_with_one_channel_gets_the_luma(device):
    frame = noise(12, 20, 3)
    for shape in (12, 20), (1, 1, 12, 20), (1, 12, 20, 1):
        out = tb.allocate(shape, "float32", device)
        tb.vision.preprocess(on(device, frame), out=out)
        assert largest_gap(fetch(out).squeeze(), cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)) < 0.51
        tb.vision.preprocess(on(device, frame[..., 0]), out=out)
        assert largest_gap(fetch(out).squeeze(), frame[..., 0]) == 0


@on_every_device
def test_only_the_given_part_of_a_batch_is_written(device):
    frame = noise(30, 44, 3)
    for part in numpy.s_[1, :, :10, :9], numpy.s_[2:, ::-1, 1:11, ::2]:
        wanted = numpy.full((3, 3, 12, 18), -1, "float32")
        batch = tb.view(on(device, wanted.copy()))
        tb.vision.preprocess(on(device, frame), out=batch[part])
        wanted[part] = pixels(frame, (9, 10)).transpose(2, 0, 1)
        assert largest_gap(fetch(batch), wanted) < 1e-3


def test_threads_change_nothing():
    frame = noise(540, 640)
    alone = pixels(frame, (200, 200), format="nv12", fit="letterbox", threads=1)
    for threads in 0, 2, 7:
        shared = pixels(frame, (200, 200), format="nv12", fit="letterbox", threads=threads)
        assert largest_gap(shared, alone) == 0


def test_a_message_names_its_format():
    frame = noise(6, 8, 3)
    with tb.Subscriber("camera") as subscriber, tb.Publisher("camera") as publisher:
        for name, rgb in ("bgr8", frame[..., ::-1]), ("image", frame):
            publisher.send({name: frame})
            assert largest_gap(pixels(subscriber.receive(5), (8, 6)), rgb) == 0


@pytest.mark.gpu
def test_a_gpu_matches_the_host_for_random_options():
    random = numpy.random.default_rng(3)
    channels = {"rgb8": 3, "bgra8": 4, "mono8": 1, "nv12": 1, "yuyv": 2, "uyvy": 2}
    for seed in range(150):
        format = random.choice(list(channels))
        width, height = 2 * random.integers(1, [300, 15])
        rows = height * 3 // 2 if format == "nv12" else height
        frame = noise(rows, width, channels[format], seed=seed)
        corner = random.integers(0, [width, height])
        options = {
            "size": random.integers(1, [400, 12]),
            "format": format,
            "crop": (*corner, *random.integers(1, [width, height] - corner, endpoint=True)),
            "fit": random.choice(["stretch", "letterbox", "center_crop"]),
            "filter": random.choice(["antialias", "bilinear", "nearest"]),
        }
        gap = largest_gap(pixels(on(GPU, frame), **options), pixels(frame, **options))
        assert gap < 1e-3, (seed, options)


@pytest.mark.gpu
@pytest.mark.parametrize(("format", "shape"), [("rgb8", (1080, 1920, 3)), ("nv12", (1620, 1920))])
def test_a_gpu_matches_the_host_for_a_whole_frame(format, shape):
    frame = noise(*shape)
    options = {"format": format, "fit": "letterbox"}
    ours = pixels(on(GPU, frame), (224, 224), **options)
    assert largest_gap(ours, pixels(frame, (224, 224), **options)) < 1e-3
