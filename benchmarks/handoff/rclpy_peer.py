"""A sensor_msgs/Image between two rclpy processes on Fast DDS, timed as in python_peers.py."""

import array
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import machines
from benchmarks.handoff import python_peers

# Fast DDS's own segment, of 512 KiB, would cut a frame into a hundred pieces and lose some.
PROFILE = """<profiles xmlns="http://www.eprosima.com"><transport_descriptors>
<transport_descriptor><transport_id>shm</transport_id><type>SHM</type>
<maxMessageSize>{message}</maxMessageSize><segment_size>{segment}</segment_size>
</transport_descriptor>
</transport_descriptors><participant profile_name="tuned" is_default_profile="true"><rtps>
<userTransports><transport_id>shm</transport_id></userTransports>
<useBuiltinTransports>false</useBuiltinTransports></rtps></participant></profiles>"""


@contextlib.contextmanager
def _node(name: str) -> Iterator[Any]:
    import rclpy

    with rclpy.init():
        node = rclpy.create_node(name, enable_rosout=False, start_parameter_services=False)
        yield node
        node.destroy_node()


def writer(size: int, _: object) -> Iterator[Callable[[], object]]:
    from sensor_msgs.msg import Image

    with _node("writer") as node:
        publisher = node.create_publisher(Image, "handoff", 1)
        while not publisher.get_subscription_count():
            time.sleep(0.01)
        time.sleep(0.5)  # Until the reader has seen the writer too.
        image = Image(data=array.array("B", bytes(size)))
        yield lambda: publisher.publish(image)


def reader(size: int, _: object) -> Iterator[Callable[[], object]]:
    from sensor_msgs.msg import Image

    with _node("reader") as node:
        # Polled, which spares it the executor.
        handle = node.create_subscription(Image, "handoff", lambda _: None, 1).handle
        with handle:
            yield python_peers.polling(lambda: handle.take_message(Image, False))


def measure(size: int) -> list[float]:
    """Each hand-off's time in µs, in a network namespace of its own."""
    rounds = max(15, min(1000, (1 << 29) // size))
    with machines.machine() as machine, tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.xml")
        room = size + (1 << 20)
        profile.write_text(PROFILE.format(message=room, segment=3 * room))
        environment = machines.environment_without_ros() | machines.rclpy_variables(folder)
        environment["FASTDDS_DEFAULT_PROFILES_FILE"] = str(profile)
        command = [*machine.prefix, sys.executable, "-m", __name__, str(size), str(rounds)]
        root = Path(__file__).parents[2]
        return json.loads(subprocess.check_output(command, env=environment, cwd=root))


if __name__ == "__main__":
    print(python_peers.measure(writer, reader, [int(sys.argv[1])], int(sys.argv[2]))[0])
