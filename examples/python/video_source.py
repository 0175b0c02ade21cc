"""Publishes a camera or a video file, decoded straight into the messages. Needs OpenCV."""

import argparse
import contextlib
import sys
import time

import cv2
import numpy
import tensorbus as tb


def publish(capture: cv2.VideoCapture, publisher: tb.Publisher, period: float) -> int:
    """Gives the number of frames. A tensor named "bgr8" tells its readers the order of colours."""
    shape = None
    count = 0
    due = time.monotonic()
    while capture.grab():
        time.sleep(max(0, due - time.monotonic()))
        due = max(due + period, time.monotonic())
        shape = shape or capture.retrieve()[1].shape
        with publisher.loan({"bgr8": (shape, "uint8")}) as message:
            pixels = numpy.asarray(message.tensor)
            decoded, frame = capture.retrieve(pixels)
            # OpenCV makes an array of its own for a frame that does not fit ours.
            if not decoded or frame is not pixels:
                sys.exit(f"frame {count} is damaged, or not of the shape {shape}")
        count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a video file, or a camera's number")
    parser.add_argument("--topic", default="camera")
    parser.add_argument("--wait", type=int, default=0, metavar="N", help="wait for N subscribers")
    arguments = parser.parse_args()

    is_camera = arguments.source.isdecimal()
    capture = cv2.VideoCapture(int(arguments.source) if is_camera else arguments.source)
    if not capture.isOpened():
        sys.exit(f"OpenCV cannot open {arguments.source!r} as a camera or a video")
    rate = capture.get(cv2.CAP_PROP_FPS)
    with tb.Publisher(arguments.topic) as publisher:
        publisher.wait_for_subscribers(arguments.wait)
        count = publish(capture, publisher, 1 / rate if rate > 0 and not is_camera else 0)
    print(f"{count} frames published")


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
