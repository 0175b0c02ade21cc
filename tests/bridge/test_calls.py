"""What the bridge refuses, and what is said where there is none."""

import shutil
import subprocess

import pytest
from serve.tools import tensorbus

from bridge.rig import MODULE, bridge, refusal


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a topic"),
        ("--to-ros left-eye", "Rename it: --to-ros TOPIC:=NAME"),
        ("--from-ros /a//b", "is no name in ROS 2"),
        ("--to-ros a:=/2d", "is no name in ROS 2"),
        ("--from-ros a:=", "a topic needs a name"),
        ("--from-ros a@Detection2DArray", "takes the types sensor_msgs/msg/Image, "),
        ("--to-ros a --to-ros /a", "named twice"),
        ("--to-ros a --node my/", "is no name in ROS 2"),
        ("--to-ros a --depth 4097", "at most 4096"),
        ("--to-ros a --interface eth9", "these are: lo, eth0"),
        ("--to-ros a --peer 192.0.2", "a host name or an IPv4 address"),
        ("--to-ros a --peer '/><Peer", "a host name or an IPv4 address"),
    ],
)
def test_a_wrong_call_says_why(robot, arguments, cause):
    assert cause in refusal(robot, arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ROS_DOMAIN_ID", "233"),
        ("ROS_DOMAIN_ID", "010"),
        ("ROS_DOMAIN_ID", "7x"),
        ("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF"),
        ("ROS_AUTOMATIC_DISCOVERY_RANGE", "everywhere"),
        ("ROS_SECURITY_ENABLE", "True"),
        ("ROS_SECURITY_ENABLE", "true"),
    ],
)
def test_a_wrong_variable_is_named(robot, name, value):
    assert name in refusal(robot, "--to-ros a", **{name: value})


def test_what_keeps_it_from_starting_is_passed_on(robot, tmp_path):
    assert "no route to the peer 198.51.100.1" in refusal(
        robot, "--to-ros a --peer 198.51.100.1", status=1
    )
    missing = str(tmp_path / "missing.xml")
    assert missing in refusal(robot, "--to-ros a", status=1, CYCLONEDDS_URI=missing)


def test_a_configuration_that_only_tunes_leaves_it_on_this_machine(robot):
    tuning = "<Internal><!-- <Peer address='192.0.2.2'/> --><AckDelay>5ms</AckDelay></Internal>"
    with bridge(robot, "--to-ros a", CYCLONEDDS_URI=tuning, ROS_DOMAIN_ID="232\r") as running:
        assert "domain 232, on this machine only" in running.notes


def test_two_bridges_may_not_make_a_loop_on_one_bus(robot):
    with bridge(robot, "--to-ros a"):
        assert "would loop" in refusal(robot, "--from-ros b:=a", status=1)
        with bridge(robot, "--from-ros a", ROS_DOMAIN_ID="1"):
            pass
    with bridge(robot, "--from-ros a"):
        pass


@pytest.mark.usefixtures("robot")
def test_only_the_module_needs_cyclone():
    assert "Cyclone DDS 0.10" in tensorbus("doctor").stdout
    package = MODULE.parents[1]
    assert "libddsc" in subprocess.check_output(["ldd", MODULE], text=True)
    assert "libddsc" not in subprocess.check_output(["ldd", package / "bin/tensorbus"], text=True)


def test_without_the_module_it_says_what_to_install(tmp_path):
    for part in "bin/tensorbus", "lib/libtensorbus.so":
        (tmp_path / part).parent.mkdir()
        shutil.copy(MODULE.parents[1] / part, tmp_path / part)
    for arguments, status in (["bridge", "--to-ros", "a"], 1), (["doctor"], 0):
        command = [tmp_path / "bin/tensorbus", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == status
        assert "cyclonedds-dev" in done.stdout + done.stderr
