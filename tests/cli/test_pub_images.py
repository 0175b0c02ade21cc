"""`tensorbus pub` with JPEG and PNG files, as people save them, and with folders."""

import io
import os
import struct
import zlib

import numpy
import pytest
import tensorbus as tb
from PIL import Image, ImageOps
from serve.tools import assert_same, host, tensorbus

ORIENTATION = 0x0112
RGB = numpy.stack([*(4 * numpy.mgrid[:37, :53]), numpy.full((37, 53), 200)], -1).astype("uint8")
GREY = RGB[..., 0] // 2 + RGB[..., 1] // 2
DEPTH = GREY.astype("uint16") * 257 + 13
NOISE = numpy.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="uint8")


def saved(pixels, format, mode=None, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    file = io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour, rows, interlaced=0, last=b""):
    """For the kinds that Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    body = chunk(b"IHDR", header) + chunk(b"IDAT", data) + last + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body


def adam7(pixels):
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    return [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in pixels[y::dy, x::dx]]


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F] = "a maker"
    tags[ORIENTATION] = orientation
    return tags.tobytes()


def by_pillow(contents, mode="RGB"):
    return numpy.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert(mode))


def write(folder, files):
    for name, contents in files.items():
        (folder / name).write_bytes(contents)


@pytest.fixture
def publish(tmp_path):
    """Runs `pub`, and gives what arrived and how the command ended."""

    def run(*arguments, **keywords):
        with tb.Subscriber("files", depth=64) as subscriber:
            result = tensorbus("pub", "files", *arguments, cwd=tmp_path, **keywords)
            return [host(m.tensor) for m in iter(lambda: subscriber.receive(0), None)], result

    return run


@pytest.fixture
def decode(tmp_path, publish):
    def run(files):
        write(tmp_path, files)
        frames, result = publish(*files)
        assert (result.returncode, result.stderr) == (0, "")
        return dict(zip(files, frames, strict=True))

    return run


def test_every_kind_of_png_gives_its_exact_pixels(decode):
    palette = Image.fromarray(RGB).quantize(16)
    alpha = numpy.full_like(GREY, 99)
    deep_rgb = (RGB.astype("uint16") * 257).astype(">u2")
    cases = {
        "colour.png": (saved(RGB, "PNG"), RGB),
        "really a png.JPG": (saved(RGB, "PNG"), RGB),
        "alpha": (saved(numpy.dstack([RGB, alpha]), "PNG"), RGB),
        "colour key": (saved(RGB, "PNG", transparency=(0, 0, 200)), RGB),
        "palette": (saved(palette, "PNG", bits=4), numpy.asarray(palette.convert("RGB"))),
        "clear palette": (saved(palette, "PNG", transparency=0), by_pillow(saved(palette, "PNG"))),
        "interlaced": (png(53, 37, 8, 2, adam7(RGB), interlaced=1), RGB),
        "deep colour": (png(53, 37, 16, 2, deep_rgb), RGB),
        "grey": (saved(GREY, "PNG"), GREY),
        "grey and alpha": (saved(numpy.dstack([GREY, alpha]), "PNG"), GREY),
        "one bit": (saved(GREY > 90, "PNG"), (GREY > 90).astype("uint8") * 255),
        "depth": (saved(DEPTH, "PNG"), DEPTH),
        "depth with a key": (saved(DEPTH, "PNG", transparency=13), DEPTH),
        "bad profile": (saved(RGB, "PNG", icc_profile=b"nonsense"), RGB),
        "trailing bytes": (saved(RGB, "PNG") + b"more", RGB),
        "one pixel": (saved(RGB[:1, :1], "PNG"), RGB[:1, :1]),
    }
    for name, frame in decode({name: case[0] for name, case in cases.items()}).items():
        numpy.testing.assert_array_equal(frame, cases[name][1], name, strict=True)


def test_every_kind_of_jpeg_gives_the_picture(decode):
    plain = saved(RGB, "JPEG", quality=98)
    scan = plain.index(b"\xff\xda")
    colour = {
        "plain.jpg": plain,
        "really a jpeg.PNG": plain,
        "progressive": saved(RGB, "JPEG", quality=98, progressive=True),
        "full chroma": saved(RGB, "JPEG", quality=98, subsampling=0),
        "kept as RGB": saved(RGB, "JPEG", quality=98, keep_rgb=True),
        "CMYK": saved(RGB, "JPEG", "CMYK", quality=98),
        "restarts": saved(RGB, "JPEG", quality=98, restart_marker_rows=1),
        "with a video behind it": plain + b"\0\0\0\x18ftypmp42" + bytes(99),
        "padded by a webcam": plain[:-2] + bytes(40) + plain[-2:],
        "stray bytes in the header": plain[:scan] + b"xy" + plain[scan:],
        "zeros for a scan's range": plain[: scan + 11] + bytes(3) + plain[scan + 14 :],
    }
    for name, frame in decode(colour).items():
        assert (frame.shape, frame.dtype) == (RGB.shape, "uint8"), name
        assert abs(frame.astype(int) - RGB).max() <= 6, name

    inks = Image.frombytes("CMYK", (53, 37), numpy.dstack([255 - RGB, GREY]).tobytes())
    others = {"black ink": saved(inks, "JPEG"), "grey": saved(GREY, "JPEG")}
    for (name, frame), mode in zip(decode(others).items(), ["RGB", "L"], strict=True):
        numpy.testing.assert_allclose(frame, by_pillow(others[name], mode), atol=1, strict=True)


def test_a_picture_arrives_upright(decode):
    files = {
        f"{turn} {format} {pixels.ndim} {endian}": saved(pixels, format, exif=exif(turn, endian))
        for turn in range(10)
        for format, pixels, endian in [("JPEG", RGB, "<"), ("PNG", RGB, ">"), ("PNG", GREY, "<")]
    }
    for name, frame in decode(files).items():
        expected = by_pillow(files[name], "RGB" if frame.ndim == 3 else "L")
        numpy.testing.assert_allclose(frame, expected, atol=1, err_msg=name, strict=True)

    late = png(53, 37, 16, 0, DEPTH.astype(">u2"), last=chunk(b"eXIf", exif(6)[6:]))
    frames = decode({"late": late, "broken": saved(RGB, "PNG", exif=exif(6)[:20])})
    numpy.testing.assert_array_equal(frames["late"], numpy.rot90(DEPTH, -1), strict=True)
    numpy.testing.assert_array_equal(frames["broken"], RGB)


def huge_jpeg():
    contents = saved(RGB, "JPEG")
    size = contents.index(b"\xff\xc0") + 5
    return contents[:size] + struct.pack(">HH", 60000, 50000) + contents[size + 4 :]


REFUSED_AT_ONCE = {
    "cut off: the JPEG": saved(NOISE, "JPEG")[:-200],
    "cut off: the PNG": saved(NOISE, "PNG")[:-200],
    "JPEG image has no end": saved(RGB, "JPEG")[:30],
    "50000 x 60000 pixels": huge_jpeg(),
    "2000000 x 2000000 pixels": png(2000000, 2000000, 8, 2, []),
    "damaged PNG image: PNG file corrupted by ASCII": saved(RGB, "PNG").replace(b"\r\n", b"\n", 1),
    "WebP format. Convert it": saved(RGB, "WEBP"),
    "TIFF format": saved(DEPTH, "TIFF"),
    "GIF format": saved(RGB, "GIF"),
    "BMP format": saved(RGB, "BMP"),
    "HEIC format": b"\0\0\0\x18ftypheic" + bytes(40),
    "not a .npy, JPEG or PNG file": b"<html>Not found</html>",
}


@pytest.mark.parametrize("cause", REFUSED_AT_ONCE)
def test_a_bad_image_is_named_before_anything_is_sent(tmp_path, publish, cause):
    write(tmp_path, {"a.png": saved(RGB, "PNG"), "bad.jpg": REFUSED_AT_ONCE[cause]})
    frames, result = publish(".")
    assert (frames, result.returncode) == ([], 1)
    assert result.stderr.startswith("tensorbus: cannot read './bad.jpg': ")
    assert cause in result.stderr


def with_hole(contents):
    return contents[:1000] + contents[1400:]


def with_endless_scans():
    contents = saved(numpy.zeros((8, 8), "uint8"), "JPEG", progressive=True)
    first = contents.index(b"\xff\xda")
    scan = contents[first : contents.index(b"\xff\xc4", first)]
    whole_precision = scan[:9] + b"\0" + scan[10:]
    return contents[:first] + whole_precision * 300 + b"\xff\xd9"


REFUSED_IN_TURN = {
    "premature end of data": with_hole(saved(NOISE, "JPEG")),
    "extraneous bytes": saved(NOISE, "JPEG")[:-2] + b"left over" * 9 + b"\xff\xd9",
    "damaged PNG": with_hole(saved(NOISE, "PNG")) + bytes(400) + chunk(b"IEND", b""),
    "Not enough image data": png(53, 37, 8, 2, RGB[:9]),
    "more than 256 scans": with_endless_scans(),
}


@pytest.mark.parametrize("cause", REFUSED_IN_TURN)
def test_lost_pixels_are_never_made_up(tmp_path, publish, cause):
    write(tmp_path, {"bad": REFUSED_IN_TURN[cause]})
    frames, result = publish("bad")
    assert (frames, result.returncode) == ([], 1)
    assert result.stderr.startswith("tensorbus: cannot read 'bad': ")
    assert cause in result.stderr


def test_a_huge_file_is_refused_unread(tmp_path, publish):
    write(tmp_path, {"huge.jpg": saved(RGB, "JPEG")})
    os.truncate(tmp_path / "huge.jpg", 1 << 40)
    assert "an image file may have up to 1.0 GiB" in publish("huge.jpg")[1].stderr


def test_an_image_may_come_through_a_pipe(tmp_path):
    noise = numpy.tile(NOISE, (4, 4, 1))
    with tb.Subscriber("files") as subscriber:
        contents = saved(noise, "PNG", compress_level=0)
        assert tensorbus("pub", "files", "/dev/stdin", input=contents, text=False).returncode == 0
        assert_same(subscriber.receive(0).tensor, noise)


def test_a_folder_is_sent_in_the_order_that_people_expect(tmp_path, publish):
    names = ["a.png", "B.PNG", "frame2", "Frame09.jpeg", "frame10.png", "frame10b.png"]
    write(tmp_path, {name: saved(RGB * 0 + index, "PNG") for index, name in enumerate(names)})
    numpy.save(tmp_path / "z.npy", RGB * 0 + len(names))
    write(tmp_path, {"._a.png": b"resource fork", "Thumbs.db": b"?", "labels.txt": b"cat"})
    (tmp_path / "more.png").mkdir()
    os.mkfifo(tmp_path / "pipe")
    frames, result = publish(".", "B.PNG")
    assert [frame[0, 0, 0] for frame in frames] == [0, 1, 2, 3, 4, 5, 6, 1]
    assert result.returncode == 0
    assert "skipping 'Thumbs.db' and 3 more in '.'" in result.stderr


def test_a_folder_with_nothing_to_send_is_an_error(tmp_path, publish):
    (tmp_path / "photos" / "cats").mkdir(parents=True)
    result = publish("photos")[1]
    assert result.returncode == 1
    assert "'photos' holds no .npy, JPEG or PNG file; the folders inside" in result.stderr
