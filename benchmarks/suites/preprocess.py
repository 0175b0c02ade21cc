"""From a 1080p frame to a model's input and on to boxes, beside OpenCV, Pillow and torchvision."""

import ctypes
import os
from collections.abc import Iterator
from typing import Any

import numpy
import tensorbus as tb

from benchmarks.report import Row
from benchmarks.suites.view import FRAME, compare, has_gpu, optional_module

SIZES = [(224, 224), (640, 640)]
THREADS = sorted({1, min(4, len(os.sched_getaffinity(0)))})
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NV12 = (FRAME[0] * 3 // 2, FRAME[1])


def noise(shape: tuple[int, ...]) -> Any:
    return numpy.random.default_rng(0).integers(0, 256, shape, numpy.uint8)


def keep_freed_memory() -> None:
    """Or the peers would fault their temporary arrays in afresh on every call."""
    trim_threshold, mmap_threshold = -1, -3
    ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
    ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def describe(source: str, size: tuple[int, int], threads: int) -> str:
    return f"{source} to {size[0]} x {size[1]}, {threads} thread{'s' * (threads > 1)}"


def host_preprocessing() -> Iterator[Row]:
    """a 1080p frame to float32 NCHW on the host, with OpenCV's bilinear filter"""
    if not (cv2 := optional_module("cv2")):
        return
    keep_freed_memory()
    cases = [
        ("bgr8", FRAME, "cv2.dnn.blobFromImage(frame, 1 / 255, size, swapRB=True)"),
        (
            "nv12",
            NV12,
            "cv2.dnn.blobFromImage(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), 1 / 255, size)",
        ),
    ]
    for format, shape, theirs in cases:
        for size in SIZES:
            for threads in THREADS:
                cv2.setNumThreads(threads)
                options = f"format={format!r}, filter='bilinear', normalize='unit', {threads=}"
                statements = {
                    "tb.vision.preprocess": f"tb.vision.preprocess(frame, size, {options})",
                    "blobFromImage": theirs,
                }
                names = {"cv2": cv2, "frame": noise(shape), "size": size}
                yield compare(describe(format, size, threads), statements, 1.0, **names)


def host_antialiasing() -> Iterator[Row]:
    """the same with the antialiased filter and ImageNet's normalisation"""
    image = optional_module("PIL.Image")
    functional = optional_module("torchvision.transforms.v2.functional")
    if not image or not functional:
        return
    torch = optional_module("torch")
    keep_freed_memory()
    frame = noise(FRAME)
    names = {"F": functional, "frame": frame, "picture": image.fromarray(frame)}
    # Resizing uint8 with its channels last is torchvision's fastest way.
    names["tensor"] = torch.from_numpy(frame).permute(2, 0, 1)
    names["mean"] = numpy.float32(MEAN)[:, None, None] * 255
    names["gain"] = 1 / (numpy.float32(STD)[:, None, None] * 255)
    planes = "numpy.asarray(picture.resize(size, 2)).transpose(2, 0, 1).astype('f4', 'C')"
    for size in SIZES:
        for threads in THREADS:
            torch.set_num_threads(threads)
            statements = {
                "tb.vision.preprocess": (
                    f"tb.vision.preprocess(frame, size, normalize='imagenet', {threads=})"
                ),
                "torchvision": (
                    "x = F.to_dtype(F.resize(tensor, size).contiguous(), scale=True);"
                    f"F.normalize(x, {MEAN}, {STD}, inplace=True)"
                ),
            }
            if threads == 1:
                statements["Pillow and NumPy"] = f"x = {planes}; x -= mean; x *= gain"
            yield compare(describe("rgb8", size, threads), statements, 1.0, size=size, **names)


def yolov8_output() -> Any:
    """20 objects, each proposed by 10 of the 8,400 candidates."""
    random = numpy.random.default_rng(0)
    output = random.uniform(0, 0.1, (84, 8400)).astype("float32")
    for label, cell in enumerate(range(0, 8000, 400)):
        output[:4, cell : cell + 10] = random.uniform(100, 300, (4, 1)) + random.random((4, 10))
        output[4 + label, cell : cell + 10] = random.uniform(0.5, 1, 10)
    return output


def torch_boxes(output: Any, ops: Any) -> Any:
    passed = output[:, output[4:].amax(0) > 0.25].T
    scores, labels = passed[:, 4:].max(1)
    boxes = ops.box_convert(passed[:, :4], "cxcywh", "xyxy")
    kept = ops.batched_nms(boxes, scores, labels, 0.45)
    return boxes[kept].cpu(), scores[kept].cpu(), labels[kept].cpu()


def compare_decoding(device: str) -> Iterator[Row]:
    if not (ops := optional_module("torchvision.ops")):
        return
    torch = optional_module("torch")
    torch.set_num_threads(1)
    _, geometry = tb.vision.preprocess(noise(FRAME), (640, 640), fit="letterbox")
    output = torch.from_numpy(yolov8_output()).to(device)
    statements = {
        "tb.vision.detect": "tb.vision.detect(output, geometry)",
        "torchvision": "theirs(output, ops)",
    }
    names = {"output": output, "geometry": geometry, "theirs": torch_boxes, "ops": ops}
    yield compare("YOLOv8, [84, 8400], to boxes on the host", statements, 1.0, **names)


def host_decoding() -> Iterator[Row]:
    """decoding and suppressing boxes on the host, with 1 thread"""
    yield from compare_decoding("cpu")


def gpu_vision() -> Iterator[Row]:
    """antialiased preprocessing, and decoding, on a GPU, until it has finished"""
    if not has_gpu() or not (torch := optional_module("torch")):
        return
    frame = torch.from_numpy(noise(FRAME)).cuda()
    names = {"frame": frame, "torch": torch, "wait": torch.cuda.current_stream().synchronize}
    names["mean"] = 255 * torch.tensor(MEAN, device="cuda")[:, None, None]
    names["std"] = 255 * torch.tensor(STD, device="cuda")[:, None, None]
    statements = {
        "tb.vision.preprocess": "tb.vision.preprocess(frame, size, normalize='imagenet'); wait()",
        "PyTorch": (
            "x = frame.permute(2, 0, 1)[None].float();"
            "x = torch.nn.functional.interpolate(x, size, mode='bilinear', antialias=True);"
            "x.sub_(mean).div_(std); wait()"
        ),
    }
    for size in SIZES:
        yield compare(f"rgb8 to {size[0]} x {size[1]}", statements, 1.0, size=size, **names)
    yield from compare_decoding("cuda")


PARTS = [host_preprocessing, host_antialiasing, host_decoding, gpu_vision]
