"""From a camera's pixels to a model's input, and from its outputs to labels, masks and boxes.

Each function takes any array that `tensorbus.view` takes, with any strides, and works where that
array lies, without the GIL. On a GPU the work is queued on `stream`.
"""

from collections.abc import Mapping, Sequence
from operator import index
from typing import Any, Literal, NamedTuple

from tensorbus._core import Message, Tensor, _vision, allocate, view

__all__ = ["Detections", "Geometry", "Ranking", "argmax", "detect", "preprocess", "top_k"]

_Layout = Literal["nchw", "nhwc"]
_Numbers = float | Sequence[float]
_LONGEST_SIDE = 1 << 15


class Geometry(NamedTuple):
    """Where a frame went in a model's input.

    `frame` and `input` are (width, height). `source`, a part of the frame, was scaled onto
    `target`; both are (x, y, width, height). The target is smaller than the input for a letterbox,
    and larger for a centre crop.
    """

    frame: tuple[int, int]
    input: tuple[int, int]
    source: tuple[int, int, int, int]
    target: tuple[int, int, int, int]


class Ranking(NamedTuple):
    """`scores` float32 [..., k] and `labels` int64 [..., k], best first."""

    scores: Tensor
    labels: Tensor


class Detections(NamedTuple):
    """`boxes` float32 [N, 4], `scores` float32 [N] and `labels` int64 [N], best first.

    A box is x1, y1, x2, y2 in the frame's pixels.
    """

    boxes: Tensor
    scores: Tensor
    labels: Tensor


def preprocess(
    frame: Any,
    size: tuple[int, int] | None = None,
    *,
    out: Any = None,
    format: str | None = None,
    yuv: Literal["bt601", "bt709", "bt601_full", "bt709_full"] = "bt601",
    crop: tuple[int, int, int, int] | None = None,
    fit: Literal["stretch", "letterbox", "center_crop"] = "stretch",
    crop_fraction: float = 1.0,
    pad: int = 114,
    filter: Literal["antialias", "bilinear", "nearest"] = "antialias",
    normalize: str | tuple[_Numbers, _Numbers] | None = None,
    to_bgr: bool = False,
    layout: _Layout | None = None,
    dtype: Any = None,
    threads: int = 0,
    stream: Any = None,
) -> tuple[Any, Geometry]:
    """Converts, crops, resizes and normalises a uint8 frame in one pass.

    Returns the model's input and its `Geometry`. With `size`, (width, height), the input is a new
    `Tensor` [1, 3, H, W] of float32, unless `layout` and `dtype` say otherwise. With `out`, it is
    that array, which gives the size, the dtype and the channels (3, or 1 for grey).

    `format` is rgb8, bgr8, rgba8, bgra8, mono8, nv12, yuyv or uyvy. By default it follows from the
    channels; a `Message` whose tensor is named as a format has that one. `crop` is (x, y, width,
    height). A letterbox is padded with the grey `pad`; a centre crop keeps `crop_fraction` of what
    fits. The filter 'antialias' is Pillow's and torchvision's bilinear, the other two are OpenCV's.
    `normalize` is 'imagenet', 'unit' (0 to 1) or (mean, std) on that scale; None leaves 0 to 255.
    `to_bgr` puts blue first. `threads` is for the host; 0 means up to four.
    """
    if isinstance(frame, Message):
        frame, format = frame.tensor, _vision.format_in_message(frame.names[0], format)
    frame = view(frame, stream)
    if (size is None) == (out is None):
        raise TypeError("give either size or out")
    if size is not None:
        layout = "nchw" if layout is None else layout
        width, height = _checked_size(size, "size")
        shape = (1, height, width, 3) if layout == "nhwc" else (1, 3, height, width)
        out = allocate(shape, "float32" if dtype is None else dtype, frame.device, stream=stream)
    elif dtype is not None:
        raise TypeError("out has its own dtype")
    placing = (crop, fit, crop_fraction, pad, filter)
    values = (_as_text(normalize), to_bgr, layout)
    geometry = _vision.preprocess(out, frame, format, yuv, *placing, *values, threads, stream)
    return out, Geometry(*geometry)


def top_k(logits: Any, k: int = 5, *, softmax: bool = True, stream: Any = None) -> Ranking:
    """The `k` best of each row of `logits` [..., classes], on their device.

    With `softmax` the scores are probabilities over the whole row. Among equal scores the lower
    label comes first, and NaN counts as minus infinity.
    """
    logits = view(logits, stream)
    if not logits.shape:
        raise ValueError("the logits must be [..., classes], not one number")
    if not 1 <= index(k) <= logits.shape[-1]:
        raise ValueError(f"k must be from 1 to the {logits.shape[-1]} classes, not {k}")
    shape = (*logits.shape[:-1], k)
    scores = allocate(shape, "float32", logits.device, stream=stream)
    labels = allocate(shape, "int64", logits.device, stream=stream)
    _vision.top_k(scores, labels, logits, softmax, stream)
    return Ranking(scores, labels)


def argmax(
    logits: Any,
    geometry: Geometry | None = None,
    *,
    out: Any = None,
    layout: _Layout = "nchw",
    outside: int = 0,
    stream: Any = None,
) -> Any:
    """The best class of each cell of one image's `logits` [classes, H, W], as a mask [H, W].

    With one class the mask is 1 where the logit is above 0. With a `geometry` the mask has the
    frame's size: each pixel takes the class of its cell, or `outside` if the model did not see it.
    The result is `out` (uint8, int32 or int64), or a new `Tensor`: of uint8 if that holds every
    label, else of int32.
    """
    logits = view(logits, stream)
    if geometry is not None:
        _check_geometry(geometry)
    if out is None:
        if logits.ndim < 3:
            raise ValueError(f"the logits must be [classes, H, W], not {list(logits.shape)}")
        first, second, third = logits.shape[-3:]
        classes, size = (third, (second, first)) if layout == "nhwc" else (first, (third, second))
        width, height = _checked_size(geometry.frame if geometry else size, "the mask's size")
        dtype = "uint8" if classes <= 256 and 0 <= index(outside) < 256 else "int32"
        out = allocate((height, width), dtype, logits.device, stream=stream)
    _vision.argmax(out, logits, geometry, layout, outside, stream)
    return out


def detect(
    outputs: Any,
    geometry: Geometry,
    *,
    layout: Literal["yolov5", "yolov8", "xyxy", "detr", "detr_sigmoid"] | None = None,
    min_score: float = 0.25,
    iou: float = 0.45,
    across_classes: bool = False,
    max_detections: int = 300,
    stream: Any = None,
) -> Detections:
    """Decodes one frame's boxes, and suppresses those that overlap a better one by over `iou`.

    `outputs` is a YOLO's one array, a DETR's pair (logits, boxes), or either as the dict that
    `Model.run` gives, in which the boxes have 'box' in their name or come second. `layout` is
    needed only if the shape leaves a doubt, and for 'detr_sigmoid'. A candidate counts for its best
    class, if that scores above `min_score`. Classes suppress each other only with `across_classes`.

    The results are in host memory, and empty if nothing was found. On a GPU the call waits for
    `stream`, since their length is known only then.
    """
    if isinstance(outputs, Mapping):
        outputs = [outputs[name] for name in sorted(outputs, key=lambda x: "box" in x.lower())]
    arrays = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
    if len(arrays) not in (1, 2):
        raise ValueError(f"outputs must be one array or (logits, boxes), not {len(arrays)} arrays")
    _check_geometry(geometry)
    first, boxes = view(arrays[0], stream), arrays[1] if len(arrays) == 2 else None
    options = (layout, min_score, iou, across_classes, max_detections)
    return Detections(*_vision.detect(first, boxes, geometry, *options, stream))


def _check_geometry(geometry: object) -> None:
    if not isinstance(geometry, Geometry):
        raise TypeError(f"geometry must be the one from preprocess, not {type(geometry).__name__}")


def _checked_size(size: Any, name: str) -> tuple[int, int]:
    try:
        width, height = map(index, size)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be two integers, (width, height), not {size!r}") from None
    if not (1 <= width <= _LONGEST_SIDE and 1 <= height <= _LONGEST_SIDE):
        raise ValueError(f"{name} must be from 1 to {_LONGEST_SIDE} a side, not {size!r}")
    return width, height


def _as_text(normalize: Any) -> str | None:
    """(mean, std) as MEAN/STD."""
    if normalize is None or isinstance(normalize, str):
        return normalize
    try:
        mean, std = (
            [*part] if getattr(part, "ndim", isinstance(part, Sequence)) else [part]
            for part in normalize
        )
        return "/".join(",".join(repr(float(number)) for number in part) for part in (mean, std))
    except (TypeError, ValueError):
        raise TypeError(f"normalize must be a name or (mean, std), not {normalize!r}") from None
