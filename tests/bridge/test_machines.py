"""Two bridges that join the buses of two machines."""

import contextlib
import itertools
import threading
import time

import numpy
import pytest
import tensorbus as tb
from ros.arrays import contents, noise

from bridge.rig import WAIT, arrays, bridge, bus, eventually, receive, ros_node

TO_NEAR, TO_FAR = "--peer 192.0.2.1", "--peer 192.0.2.2"
FRAME = noise((480, 640, 3), "uint8")
SHORT_LEASE = "<Discovery><LeaseDuration>2s</LeaseDuration></Discovery>"


@contextlib.contextmanager
def joined(two_machines, near_routes, far_routes, **variables):
    near, far = two_machines
    with (
        bridge(near, f"{near_routes} {TO_FAR}", TENSORBUS_DOMAIN="near", **variables) as one,
        bridge(far, f"{far_routes} {TO_NEAR}", TENSORBUS_DOMAIN="far", **variables) as other,
    ):
        yield one, other


def link(topic="camera", **options):
    """A publisher on the near bus, and a subscriber on the far one."""
    with bus("near"):
        publisher = tb.Publisher(topic, **options)
    with bus("far"):
        return publisher, tb.Subscriber(topic, depth=64)


@contextlib.contextmanager
def camera(publisher, frame=FRAME):
    """Sends frames that differ with their stamp. With no time allowed, any wait raises."""
    stopping, failures = threading.Event(), []

    def run():
        try:
            for number in itertools.count():
                publisher.send(frame + numpy.uint8(number % 256), stamp_ns=number, timeout=0)
                if stopping.wait(0.03):
                    return
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
    assert failures == []


def receive_whole(subscriber, frame=FRAME):
    message = receive(subscriber)
    assert numpy.array_equal(message.tensor, frame + numpy.uint8(message.stamp_ns % 256))
    return message.stamp_ns


def sent_bytes(machine):
    return int(machine.configure("ip -s link show eth0").split("TX:")[1].splitlines()[1].split()[0])


def test_messages_cross_exactly_and_the_first_is_not_lost(two_machines):
    sent = [
        {"tensor": noise((1080, 1920, 3), "uint8")},
        {"boxes": noise((2, 4), "float32"), "scores": noise((2,), "float32")},
        {"größe": noise((3, 0), "bfloat16"), "flag": numpy.array(True)},
        {"tensor": noise((5,), "uint8")},
    ]
    publisher, subscriber = link()
    with joined(two_machines, "--to-ros camera", "--from-ros camera") as (near, far):
        assert publisher.wait_for_subscribers(1, timeout=WAIT)
        for stamp, tensors in enumerate(sent):
            publisher.send(tensors, stamp_ns=-(2**62) + stamp, frame_id="ü")
        for stamp, tensors in enumerate(sent):
            message = receive(subscriber)
            assert contents(arrays(message)) == contents(tensors)
            assert (message.stamp_ns, message.frame_id) == (-(2**62) + stamp, "ü")
        assert near.stop() == {"camera -> ROS /camera": (4, 0, 0)}
        assert far.stop() == {"ROS /camera -> camera": (4, 0, 0)}


def test_a_topic_that_goes_both_ways_does_not_loop_nor_keep_itself_alive(two_machines):
    ends = {}
    for side in "near", "far":
        with bus(side):
            ends[side] = tb.Publisher("both"), tb.Subscriber("both", depth=64)
    routes = "--to-ros both --from-ros both"
    with joined(two_machines, routes, routes) as bridges:
        for side, (publisher, _) in ends.items():
            assert publisher.wait_for_subscribers(2, timeout=WAIT)
            for stamp in range(3):
                publisher.send(FRAME[0], stamp_ns=stamp, frame_id=side)
        for _, subscriber in ends.values():
            got = [receive(subscriber) for _ in range(6)]
            expected = itertools.product(["far", "near"], range(3))
            assert sorted((one.frame_id, one.stamp_ns) for one in got) == list(expected)
            assert subscriber.receive(0.2) is None
        del got
        for _, subscriber in ends.values():
            subscriber.close()
        eventually(lambda: all(publisher.subscriber_count == 0 for publisher, _ in ends.values()))
        for running in bridges:
            assert list(running.stop().values()) == [(3, 0, 0)] * 2


def test_no_frame_crosses_while_nobody_reads(two_machines):
    publisher, subscriber = link()
    with joined(two_machines, "--to-ros camera", "--from-ros camera"), camera(publisher):
        receive_whole(subscriber)
        subscriber.close()
        eventually(lambda: publisher.subscriber_count == 0)
        before, published = sent_bytes(two_machines[0]), publisher.stats.published
        eventually(lambda: publisher.stats.published > published + 10)
        assert sent_bytes(two_machines[0]) - before < FRAME.nbytes / 2


def test_a_kept_message_is_kept_on_the_other_machine_too(two_machines):
    publisher, first = link("map", keep_last=True)
    publisher.send(FRAME, stamp_ns=0)
    with joined(two_machines, "--to-ros map", "--from-ros map"):
        assert receive_whole(first) == 0
        with bus("far"):
            assert receive_whole(tb.Subscriber("map")) == 0
        assert first.receive(0.1) is None


def cut_and_restore(two_machines, publisher, subscriber, wait):
    near = two_machines[0]
    receive_whole(subscriber)
    near.configure("ip link set eth0 down")
    wait()
    while subscriber.receive(0.1) is not None:
        pass
    near.configure("ip link set eth0 up")
    restored, first_new = time.monotonic(), publisher.stats.published
    while receive_whole(subscriber) < first_new:
        pass
    print(f"flowing again after {time.monotonic() - restored:.2f} s")
    assert time.monotonic() - restored < 5


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({"CYCLONEDDS_URI": SHORT_LEASE}, id="short lease"),
        pytest.param({}, id="default lease", marks=pytest.mark.long),
    ],
)
def test_frames_flow_again_after_a_cut(two_machines, variables):
    publisher, subscriber = link()

    def until_the_lease_has_ended():
        eventually(lambda: publisher.subscriber_count == 0)
        time.sleep(0.5)

    with (
        joined(two_machines, "--to-ros camera", "--from-ros camera", **variables) as (near, _),
        camera(publisher),
    ):
        cut_and_restore(two_machines, publisher, subscriber, lambda: time.sleep(0.5))
        cut_and_restore(two_machines, publisher, subscriber, until_the_lease_has_ended)
        assert len(near.notes.splitlines()) < 10


@pytest.mark.long
@pytest.mark.timeout(300)
def test_frames_flow_again_after_cuts_that_only_one_side_takes_for_the_end(two_machines):
    publisher, subscriber = link()
    with joined(two_machines, "--to-ros camera", "--from-ros camera"), camera(publisher):
        for seconds in 4, 8.8, 9.1, 9.4, 9.7, 10, 10.3, 35:
            cut_and_restore(two_machines, publisher, subscriber, lambda s=seconds: time.sleep(s))


def test_frames_flow_again_when_a_named_interface_is_made_anew(two_machines):
    near, far = two_machines
    publisher, subscriber = link()
    with (
        joined(two_machines, "--to-ros camera --interface eth0", "--from-ros camera"),
        camera(publisher),
    ):
        receive_whole(subscriber)
        near.configure("ip link delete eth0")  # As when an adapter is unplugged.
        near.connect(far)
        first_new = publisher.stats.published
        # More than a writer sends before it must hear from its reader.
        for _ in range(12):
            while receive_whole(subscriber) < first_new:
                pass


def test_every_frame_of_a_fast_camera_asks_to_be_confirmed(two_machines, tmp_path):
    """The next frame may wait for the answer, so a late question would cap the rate."""
    near, far = two_machines
    capture = f"<Tracing><PacketCaptureFile>{tmp_path}/packets</PacketCaptureFile></Tracing>"
    publisher, subscriber = link()
    with (
        bridge(near, f"--to-ros camera {TO_FAR}", TENSORBUS_DOMAIN="near", CYCLONEDDS_URI=capture),
        bridge(far, f"--from-ros camera {TO_NEAR}", TENSORBUS_DOMAIN="far"),
    ):
        assert publisher.wait_for_subscribers(1, timeout=WAIT)
        for number in range(10):
            publisher.send(numpy.frombuffer(b"frame #%d" % number, "uint8"))
            receive(subscriber)
            time.sleep(0.005)
    packets = (tmp_path / "packets").read_bytes()
    heartbeat_that_wants_an_answer = b"\x07\x01"
    for number in range(1, 10):
        assert b"frame #%d" % number + heartbeat_that_wants_an_answer in packets


def test_a_slow_link_carries_fewer_frames_but_whole_ones(two_machines):
    # A third of what the camera makes, with a queue that one frame overflows.
    two_machines[0].configure("tc qdisc add dev eth0 root tbf rate 80mbit burst 32k limit 300k")
    publisher, subscriber = link()
    with joined(two_machines, "--to-ros camera --depth 1", "--from-ros camera") as (near, far):
        with camera(publisher):
            stamps = [receive_whole(subscriber) for _ in range(6)]
        assert stamps == sorted(set(stamps))
        assert near.stop()["camera -> ROS /camera"][1] > 0
        assert far.stop()["ROS /camera -> camera"][1:] == (0, 0)


@pytest.mark.long
def test_a_slow_link_carries_frames_while_a_local_node_views_them_too(
    two_machines, rclpy_variables
):
    near = two_machines[0]
    near.configure("tc qdisc add dev eth0 root tbf rate 80mbit burst 32k limit 300k")
    publisher, subscriber = link()
    with (
        joined(two_machines, "--to-ros camera --depth 1", "--from-ros camera") as (sender, far),
        ros_node(near, rclpy_variables) as viewer,
    ):
        viewer.subscribe("/camera", "sensor_msgs/msg/Image", reliable=False)
        eventually(lambda: viewer.writers_of("/camera"))
        far.await_note("found a bridge")
        with camera(publisher):
            viewer.receive("/camera")
            for _ in range(6):
                receive_whole(subscriber)
        assert sender.stop()["camera -> ROS /camera"][1] > 0
        assert far.stop()["ROS /camera -> camera"][1:] == (0, 0)


def test_a_bridge_that_is_killed_is_replaced_at_once(two_machines):
    publisher, subscriber = link()
    with (
        joined(two_machines, "--to-ros camera", "--from-ros camera") as (_, far),
        camera(publisher),
    ):
        receive_whole(subscriber)
        far.process.kill()
        far.process.wait()
        first_new = publisher.stats.published
        with bridge(two_machines[1], f"--from-ros camera {TO_NEAR}", TENSORBUS_DOMAIN="far"):
            while receive_whole(subscriber) < first_new:
                pass


def test_it_stays_on_this_machine_even_when_it_is_called(two_machines):
    near, far = two_machines
    publisher, subscriber = link()
    sourced = {"ROS_DISTRO": "jazzy", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    with (
        bridge(near, "--to-ros camera", TENSORBUS_DOMAIN="near", **sourced) as closed,
        bridge(far, f"--from-ros camera {TO_NEAR}", TENSORBUS_DOMAIN="far") as caller,
    ):
        assert "on this machine only" in closed.notes
        assert not publisher.wait_for_subscribers(1, timeout=1.5)
        assert "found" not in caller.notes
        closed.stop()
        with bridge(near, "--to-ros camera --interface eth0", TENSORBUS_DOMAIN="near"):
            assert publisher.wait_for_subscribers(1, timeout=WAIT)
    subscriber.close()


@pytest.mark.parametrize("way", ["ROS_STATIC_PEERS", "CYCLONEDDS_URI"])
def test_the_environment_can_name_the_peer(two_machines, way, tmp_path):
    near, far = two_machines
    settings = tmp_path / "cyclone dds.xml"
    settings.write_text(
        """<CycloneDDS><Domain><General><AllowMulticast>false</AllowMulticast>
        <Interfaces><NetworkInterface name="eth0"/></Interfaces></General>
        <Discovery><Peers><Peer address="192.0.2.2"/></Peers></Discovery></Domain></CycloneDDS>"""
    )
    value = {"ROS_STATIC_PEERS": " 192.0.2.9; 192.0.2.2;\r", "CYCLONEDDS_URI": f"file://{settings}"}
    publisher, subscriber = link()
    with (
        bridge(far, "--from-ros camera --interface 192.0.2.2", TENSORBUS_DOMAIN="far"),
        bridge(near, "--to-ros camera", TENSORBUS_DOMAIN="near", **{way: value[way]}),
        camera(publisher),
    ):
        receive_whole(subscriber)


@pytest.mark.gpu
def test_a_topic_on_the_gpu_crosses_to_the_other_gpu(two_machines):
    with bus("near"):
        publisher = tb.Publisher("camera", device="cuda:0")
    with bus("far"):
        subscriber = tb.Subscriber("camera", device="cuda:0")
    with joined(two_machines, "--to-ros camera", "--from-ros camera"):
        assert publisher.wait_for_subscribers(1, timeout=WAIT)
        for seed in range(3):
            frame, got = noise(FRAME.shape, "uint8", seed), numpy.empty_like(FRAME)
            publisher.send(frame)
            tensor = receive(subscriber).tensor
            tb.copy(got, tensor)
            assert (tensor.device, got.tobytes()) == ("cuda:0", frame.tobytes())
