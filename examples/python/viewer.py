"""Draws the detections of `tensorbus run --nms` on the frames that they came from. Needs OpenCV."""

import argparse
import contextlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy
import tensorbus as tb

COLOURS = [(0, 159, 230), (233, 180, 86), (115, 200, 0), (66, 228, 240), (167, 121, 204)]
TO_BGR = {1: cv2.COLOR_GRAY2BGR, 3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGR}


def pairs(frames: tb.Subscriber, results: tb.Subscriber) -> Iterator[tuple[tb.Message, tb.Message]]:
    """A result has its frame's stamp, and comes after it, so the frame waits in its queue."""
    frame = None
    for result in results:
        while frame is None or frame.stamp_ns < result.stamp_ns:
            if (frame := frames.receive(timeout=1)) is None:
                break
        if frame is not None and frame.stamp_ns == result.stamp_ns:
            yield frame, result
        else:
            print(f"the frame of result {result.sequence} is gone; raise --depth", file=sys.stderr)


def canvas_of(frame: tb.Message) -> numpy.ndarray:
    """A copy, since a received frame is read-only."""
    pixels = numpy.atleast_3d(numpy.asarray(frame.tensor))
    if frame.names[0] in ("bgr8", "bgra8"):
        return pixels[..., :3].copy()
    if frame.names[0] == "nv12" or pixels.shape[2] not in TO_BGR:
        sys.exit(f"the viewer shows grey, RGB and BGR frames, not {frame.names[0]} {frame.tensor}")
    return cv2.cvtColor(pixels, TO_BGR[pixels.shape[2]])


def draw(canvas: numpy.ndarray, result: tb.Message, names: dict[int, str]) -> None:
    columns = (numpy.asarray(result[name]) for name in ("boxes", "scores", "labels"))
    size = max(0.45, canvas.shape[1] / 1600)
    for box, score, label in zip(*columns, strict=True):
        left, top, right, bottom = (round(float(edge)) for edge in box)
        colour = COLOURS[label % len(COLOURS)]
        text = f"{names.get(label, label)} {score:.0%}"
        (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, 2)
        cv2.rectangle(canvas, (left, top), (left + width + 4, top + height + below + 2), colour, -1)
        origin = (left + 2, top + height + 2)
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, 0, 1, cv2.LINE_AA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", default="camera", metavar="TOPIC")
    parser.add_argument("--detections", default="detections", metavar="TOPIC")
    parser.add_argument("--names", type=Path, metavar="FILE", help="the labels' names, one a line")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write PNG files; open no window")
    parser.add_argument("--count", type=int, metavar="N", help="end after N pictures")
    parser.add_argument("--depth", type=int, default=64, help="frames that wait for their result")
    arguments = parser.parse_args()
    lines = arguments.names.read_text("utf-8-sig").splitlines() if arguments.names else []
    names = dict(enumerate(lines))
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)

    with (
        tb.Subscriber(arguments.frames, device="cpu", depth=arguments.depth) as frames,
        tb.Subscriber(arguments.detections, device="cpu") as results,
    ):
        shown = itertools.islice(pairs(frames, results), arguments.count)
        for index, (frame, result) in enumerate(shown):
            canvas = canvas_of(frame)
            draw(canvas, result, names)
            if arguments.save:
                (arguments.save / f"{index:06}.png").write_bytes(cv2.imencode(".png", canvas)[1])
            else:
                cv2.imshow("tensorbus", canvas)
                if cv2.waitKey(1) in (ord("q"), 27):
                    break


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
