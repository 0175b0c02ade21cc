"""The demo's first process: publishes photos, as a camera would its frames.

usage: camera.py DEVICE PHOTO...
"""

import sys
from pathlib import Path

import tensorbus as tb
from assets import load_photo


def main() -> None:
    device, *paths = sys.argv[1:]
    frames = {path: load_photo(Path(path)) for path in set(paths)}
    stream = tb.Stream(device)
    with tb.Publisher("camera", device=device) as camera:
        camera.wait_for_subscribers(1)
        for path in paths:
            # The frame is written once, into the message. Its stamp is the time of publishing.
            with camera.loan(frames[path].shape, "uint8", stream=stream) as message:
                tb.copy(message.tensor, frames[path], stream)
            # The next frame waits until the demo has seen this one's result.
            if not sys.stdin.readline():
                break


if __name__ == "__main__":
    main()
