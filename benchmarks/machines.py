"""Network namespaces that stand for machines, so that no DDS packet reaches a real network.

The bridge's tests use them too. They need no root where user namespaces are allowed.
"""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

# `./dev` keeps rclpy apart, since its wheels change how every Python that sees them starts.
ROS_PREFIX = Path(sys.prefix) / "ros"
ROS_PACKAGES = Path(sysconfig.get_path("purelib", vars={"base": ROS_PREFIX}))
_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


def rclpy_problem() -> str | None:
    if (ROS_PACKAGES / "rclpy").is_dir():
        return None
    return f"no rclpy in {ROS_PREFIX}, where ./dev installs requirements/ros.txt if it can"


def rclpy_variables(home: Path | str) -> dict[str, str]:
    """What a Python needs to import rclpy. It writes its logs under `home`."""
    libraries = [ROS_PREFIX / "lib", *ROS_PACKAGES.glob("ros_*.libs")]
    return {
        "PYTHONPATH": str(ROS_PACKAGES),
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "AMENT_PREFIX_PATH": str(ROS_PREFIX),
        "ROS_HOME": str(home),
    }


def environment_without_ros() -> dict[str, str]:
    settings = ("ROS_", "RMW_", "CYCLONEDDS_", "FASTDDS_", "FASTRTPS_")
    return {name: value for name, value in os.environ.items() if not name.startswith(settings)}


@functools.cache
def _privilege() -> list[str] | None:
    """What `unshare` needs to make a network, or None if it cannot."""
    if shutil.which("unshare") and shutil.which("nsenter"):
        for flags in ["--user", "--map-root-user"], []:
            command = ["unshare", *flags, "--net", "true"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                return flags
    return None


def namespace_problem() -> str | None:
    if not shutil.which("ip", path=_PATH):
        return "no `ip`: install iproute2"
    return None if _privilege() is not None else "this user may not make network namespaces"


class Machine:
    """A network of its own, with loopback and whatever `connect` adds."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        user = ["--user", "--preserve-credentials"] if _privilege() else []
        self.prefix = ["nsenter", f"--target={pid}", *user, "--net"]
        """Runs the command that follows it on this machine."""

    def configure(self, command: str) -> str:
        """Runs `ip` or `tc` here."""
        words = [*self.prefix, *command.split()]
        return subprocess.check_output(words, text=True, env={"PATH": _PATH})

    def connect(self, other: "Machine") -> None:
        """A cable between `eth0` here, 192.0.2.1, and `eth0` there, 192.0.2.2."""
        self.configure(f"ip link add eth0 type veth peer name eth0 netns {other.pid}")
        for number, side in enumerate([self, other], 1):
            side.configure(f"ip address add 192.0.2.{number}/24 dev eth0")
            side.configure("ip link set eth0 multicast off up")


@contextlib.contextmanager
def machine(beside: Machine | None = None) -> Iterator[Machine]:
    """Only machines made `beside` one another can be connected."""
    make = [*beside.prefix, "unshare"] if beside else ["unshare", *(_privilege() or [])]
    # `cat` holds the namespace, and ends with this process at the latest.
    pipe = subprocess.PIPE
    with subprocess.Popen([*make, "--net", "cat"], stdin=pipe, stdout=pipe, bufsize=0) as holder:
        holder.stdin.write(b".")
        if holder.stdout.read(1) != b".":
            raise RuntimeError("cannot make a network namespace")
        made = Machine(holder.pid)
        made.configure("ip link set lo up")
        yield made
