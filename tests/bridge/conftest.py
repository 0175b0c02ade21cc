import pytest

from benchmarks import machines
from bridge.rig import require, require_bridge, ros_node


@pytest.fixture
def two_machines():
    require_bridge()
    with machines.machine() as near, machines.machine(beside=near) as far:
        near.connect(far)
        yield near, far


@pytest.fixture(scope="package")
def robot():
    """A machine with a network card, whose address ROS 2 nodes announce in place of loopback's."""
    require_bridge()
    with machines.machine() as robot, machines.machine(beside=robot) as outside:
        robot.connect(outside)
        yield robot


@pytest.fixture(scope="package")
def rclpy_variables(tmp_path_factory):
    require(machines.rclpy_problem())
    return machines.rclpy_variables(tmp_path_factory.mktemp("ros"))


@pytest.fixture(scope="package")
def shared_ros(robot, rclpy_variables):
    with ros_node(robot, rclpy_variables) as node:
        yield node


@pytest.fixture
def ros(shared_ros):
    yield shared_ros
    shared_ros.reset()
