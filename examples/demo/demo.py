"""Classifies photos in three processes, with no copy between them.

camera.py publishes each photo's raw pixels, `tensorbus run` resizes them and puts them through
ResNet-18, and pipeline.py reads the best labels, prints them and draws them.
"""

import argparse
import contextlib
import signal
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, metavar="PHOTO")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="where to save the results")
    parser.add_argument("--download-only", action="store_true", help="fetch the weights, and exit")
    arguments = parser.parse_args()
    import assets  # It takes long enough for a Ctrl-C to land in it.

    try:
        if arguments.download_only:
            assets.weights_file()
            assets.labels()
        else:
            from pipeline import classify  # Only this needs tensorbus to be built.

            picture = arguments.picture or assets.ROOT / "build" / "demo" / "results.jpg"
            classify(arguments.photos or assets.sample_photos(), picture)
    except assets.DemoError as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        main()
