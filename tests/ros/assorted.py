"""Messages that come close to each ROS type, on either side."""

from ros.arrays import noise

FRAME = noise((48, 64, 3), "u1")
POINTS = {"xyz": noise((9, 3), "f4"), "intensity": noise(9, "f4"), "ring": noise(9, "u2")}
FOUND = {"boxes": noise((2, 4), "f4"), "scores": noise(2, "f4"), "labels": noise(2, "i8")}
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
DTYPES += ["bfloat16", "float8_e4m3fn", "int4"]


def assorted():
    yield {"tensor": FRAME}
    yield {"bgr8": FRAME}
    yield {"tensor": FRAME[:5, :, :1]}
    yield {"mono8": FRAME[..., :1]}
    yield {"nv12": FRAME[..., 0]}
    yield {"rgb8": FRAME[..., 0]}
    yield {"depth": noise((32, 32), "f4")}
    yield POINTS
    yield dict(reversed(POINTS.items()))
    yield POINTS | {"ring": noise((9, 1), "u2")}
    yield {"xyz": noise((1, 4, 3), "f4")}
    yield {"xyz": noise((2, 4, 3), "f8"), "normal": noise((2, 4, 3), "f4")}
    yield {"xyz": noise((0, 3), "f4"), "t": noise(0, "f8")}
    yield FOUND
    yield {str(dtype): noise((2, 3), dtype) for dtype in DTYPES}
    yield {"": noise((), "f8"), "é \n/": noise((0, 2), "i2"), "deep": noise((1,) * 20, "u1")}
    yield {"big": noise((1100, 1000), "u2")}
    yield from ({f"image{number}": FRAME[:2]} for number in range(12))
