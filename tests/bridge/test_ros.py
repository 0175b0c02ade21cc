"""The bridge and a real ROS 2 node: rclpy, on Fast DDS as it comes."""

import signal
import time

import numpy
import tensorbus as tb
from ros.messages import CLOUD, IMAGE, STAMP, TENSOR, TENSORS, contents, noise, serialize
from serve.tools import PROGRAMS, started

from benchmarks.machines import environment_without_ros
from bridge.rig import WAIT, arrays, bridge, bus, eventually, receive, ros_node
from ros import messages

FRAME = noise((48, 64, 3), "uint8")


def without_padding(image):
    """Fast DDS leaves the bytes between fields as it finds them."""
    return serialize(messages.deserialize(image, IMAGE))


def await_link(ros, topic, subscriber, data):
    """Nothing tells a publisher when the other side has seen it too, so it sends until then."""
    eventually(lambda: ros.readers_of(topic))
    eventually(lambda: ros.publish(topic, data) or subscriber.receive(0.2) is not None)
    while subscriber.receive(0.05) is not None:
        pass


def test_every_type_comes_in_with_its_stamp_and_frame(robot, ros):
    depth = noise((5, 7), "uint16")
    large = noise((1080, 1920, 3), "uint8")
    points = noise((1, 9), [("x", "f4"), ("y", "f4"), ("z", "f4"), ("intensity", "f4")])
    xyz = numpy.stack([points[axis][0] for axis in "xyz"], axis=1)
    matrix = noise((3, 4), "float32")
    named = {"a": matrix, "b": noise((), "int64"), "none": noise((0, 4), "bfloat16")}
    cases = {
        "large": (messages.image(large, "bgr8"), {"bgr8": large}),
        "padded": (messages.image(depth, "mono16", padding=6, order=">"), {"mono16": depth}),
        "cloud": (messages.cloud(points), {"xyz": xyz, "intensity": points["intensity"][0]}),
        "tensor": (messages.tensor(matrix, [4, 3], [1, 4]), {"tensor": matrix.T}),
        "named": (messages.tensors(named), named),
    }
    subscribers = {name: tb.Subscriber(name) for name in cases}
    for name, (sent, _) in cases.items():
        ros.advertise(f"/{name}", sent.__msgtype__, latched=True)
        ros.publish(f"/{name}", serialize(sent, little_endian=name != "padded"))
    with bridge(robot, " ".join(f"--from-ros /{name}" for name in cases)) as running:
        for name, (_, expected) in cases.items():
            message = receive(subscribers[name])
            assert contents(arrays(message)) == contents(expected)
            assert name == "tensor" or (message.stamp_ns, message.frame_id) == (STAMP, "cam0")
        assert set(running.stop().values()) == {(1, 0, 0)}


def test_every_type_goes_out_as_the_subscriber_asks(robot, ros):
    large, xyz = noise((1080, 1920, 3), "uint8"), noise((9, 3), "float32")
    types = {"image": IMAGE, "cloud": CLOUD, "tensor": TENSOR, "named": TENSORS}
    sent = {
        "image": large,
        "cloud": {"xyz": xyz},
        "tensor": xyz,
        "named": {"a": xyz, "b": noise((3,), "uint8")},
    }
    got = {}
    for name, type_name in types.items():
        ros.subscribe(f"/{name}", type_name)
    with bridge(robot, "--bgr " + " ".join(f"--to-ros {name}" for name in types)):
        for name, type_name in types.items():
            with tb.Publisher(name) as publisher:
                assert publisher.wait_for_subscribers(1, timeout=WAIT)
                eventually(lambda name=name: ros.writers_of(f"/{name}"))
                publisher.send(sent[name], stamp_ns=STAMP, frame_id="cam0")
                got[name] = messages.deserialize(ros.receive(f"/{name}"), type_name)
    assert serialize(got["image"]) == serialize(messages.image(large, "bgr8"))
    assert messages.points_of(got["cloud"]).tobytes() == xyz.tobytes()
    assert (list(got["tensor"].shape), got["tensor"].data.tobytes()) == ([9, 3], xyz.tobytes())
    assert contents(messages.arrays_of(got["named"])) == contents(sent["named"])
    assert messages.stamp_of(got["named"]) == messages.stamp_of(got["cloud"]) == STAMP


def test_it_is_a_node_with_typed_topics_under_their_new_names(robot, ros):
    publisher, _subscriber = tb.Publisher("left-eye"), tb.Subscriber("scan")
    publisher.send(FRAME)
    ros.advertise("/lidar/points", CLOUD, reliable=False)
    routes = "--to-ros left-eye:=/eye/left --to-ros quiet@ExperimentalTensor"
    with bridge(robot, f"--node /arm/link {routes} --from-ros /lidar/points:=scan"):
        eventually(lambda: "/arm/link" in ros.nodes())
        shown = {"/eye/left": [IMAGE], "/quiet": [TENSOR]}, {"/lidar/points": [CLOUD]}
        eventually(lambda: ros.node_info("link", "/arm") == shown)
        image_hash = "RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47"
        assert ros.topic_info("/eye/left") == [("PUBLISHER", IMAGE, image_hash, "RELIABLE")]
        _camera, reader = ros.topic_info("/lidar/points")
        assert (reader[0], reader[3]) == ("SUBSCRIPTION", "BEST_EFFORT")
    eventually(lambda: "/arm/link" not in ros.nodes())


def test_a_node_of_humble_gets_the_announcement_in_its_own_layout(robot):
    humble = messages.typesys.get_typestore(messages.typesys.Stores.ROS2_HUMBLE)
    domain = {"ROS_DOMAIN_ID": "9"}  # No later release is there.
    program, *arguments = *robot.prefix, PROGRAMS / "humble_listener"
    with (
        bridge(robot, "--to-ros a@Image --node /arm/link", **domain),
        started(*arguments, program=program, env=environment_without_ros() | domain) as listener,
    ):
        data = bytes.fromhex(listener.stdout.readline())
    announced = humble.deserialize_cdr(data, "rmw_dds_common/msg/ParticipantEntitiesInfo")
    (node,) = announced.node_entities_info_seq
    assert (node.node_namespace, node.node_name) == ("/arm", "link")
    assert [len(gid.data) for gid in node.writer_gid_seq] == [24, 24]


def test_a_best_effort_camera_and_viewer_are_served(robot, ros):
    subscriber, publisher = tb.Subscriber("camera"), tb.Publisher("view")
    ros.advertise("/camera", IMAGE, reliable=False)
    ros.subscribe("/view", IMAGE, reliable=False)
    expected = serialize(messages.image(FRAME, "rgb8"))
    with bridge(robot, "--from-ros camera --to-ros view"):
        await_link(ros, "/camera", subscriber, expected)

        def shown():
            publisher.send(FRAME, stamp_ns=STAMP, frame_id="cam0")
            return ros.take("/view", 0.1)

        assert without_padding(eventually(shown)) == expected


def test_frames_that_the_kernel_has_no_room_for_are_not_lost_in_silence(robot, ros):
    stock_linux = "<Internal><SocketReceiveBufferSize max='208KiB'/></Internal>"
    subscriber = tb.Subscriber("camera")
    ros.advertise("/camera", IMAGE, reliable=False)
    with bridge(robot, "--from-ros camera", CYCLONEDDS_URI=stock_linux) as running:
        await_link(ros, "/camera", subscriber, serialize(messages.image(FRAME, "rgb8")))
        assert "the kernel" not in running.notes
        running.process.send_signal(signal.SIGSTOP)
        ros.publish_image("/camera", noise((1080, 1920, 3), "uint8"), "rgb8", 1, "")
        running.process.send_signal(signal.SIGCONT)
        running.await_note("no room in 208.0 KiB")
        assert "sysctl -w net.core.rmem_max=33554432" in running.notes


def test_a_topic_that_nobody_reads_is_not_subscribed_to_on_either_side(robot, ros):
    publisher = tb.Publisher("out")
    publisher.send(FRAME)
    ros.advertise("/in", IMAGE)
    with bridge(robot, "--to-ros out --from-ros in") as running:
        running.await_note("offering " + IMAGE)
        running.await_note("found " + IMAGE)
        for _ in range(2):
            time.sleep(0.3)
            assert (publisher.subscriber_count, ros.readers_of("/in")) == (0, 0)
            ros.subscribe("/out", IMAGE)
            with tb.Subscriber("in"):
                eventually(lambda: publisher.subscriber_count == ros.readers_of("/in") == 1)
            ros.unsubscribe("/out")
            eventually(lambda: publisher.subscriber_count == ros.readers_of("/in") == 0)


def test_only_the_named_topics_are_shared(robot, ros):
    publishers = [tb.Publisher(name) for name in ("named", "secret")]
    _subscriber = tb.Subscriber("other")
    ros.advertise("/other", IMAGE)
    ros.subscribe("/secret", IMAGE)
    ros.subscribe("/named", IMAGE)
    with bridge(robot, "--to-ros named"):
        assert publishers[0].wait_for_subscribers(1, timeout=WAIT)
        eventually(lambda: ros.writers_of("/named"))
        assert not publishers[1].wait_for_subscribers(1, timeout=0.2)
        assert (ros.writers_of("/secret"), ros.readers_of("/other")) == (0, 0)


def test_latched_topics_reach_late_joiners_on_both_sides(robot, ros):
    expected = serialize(messages.image(FRAME, "rgb8"))
    ros.advertise("/map", IMAGE, latched=True)
    ros.publish("/map", expected)
    publisher = tb.Publisher("mask", keep_last=True)
    publisher.send(FRAME, stamp_ns=STAMP, frame_id="cam0")
    with bridge(robot, "--from-ros map --to-ros mask"):
        for _ in range(2):
            with tb.Subscriber("map") as first:
                assert contents(arrays(receive(first))) == contents({"rgb8": FRAME})
                with tb.Subscriber("map") as second:
                    assert receive(second).stamp_ns == STAMP
                assert first.receive(0.1) is None
            ros.subscribe("/mask", IMAGE, latched=True)
            assert without_padding(ros.receive("/mask")) == expected
            assert ros.take("/mask", 0.1) is None
            ros.unsubscribe("/mask")
            eventually(lambda: publisher.subscriber_count == ros.readers_of("/map") == 0)


def test_malformed_messages_are_counted_and_skipped(robot, ros):
    good = serialize(messages.image(FRAME, "rgb8"))
    short, unknown = messages.image(FRAME, "rgb8"), messages.image(FRAME, "rgb9\x1b[2J")
    short.height = 2**31
    bad = [good[:20], good[:-100], good[:4] + b"\xff" * 60, serialize(short), serialize(unknown)]
    bad.append(serialize(messages.image(FRAME, "rgb8", frame="x" * 300)))
    subscriber = tb.Subscriber("camera", depth=100)
    ros.advertise("/camera", IMAGE)
    with bridge(robot, "--from-ros camera") as running:
        await_link(ros, "/camera", subscriber, good)
        for data in bad:
            ros.publish("/camera", data)
        ros.publish_image("/camera", FRAME, "rgb8", 5, "after")
        while (message := receive(subscriber)).frame_id != "after":
            assert message.frame_id == "cam0"
        assert running.stop()["ROS /camera -> camera"] == (message.sequence + 1, 0, len(bad))
        assert running.notes.count("skipped a message") == 1


def test_what_the_other_side_cannot_take_is_named(robot, ros):
    publisher, _subscriber = tb.Publisher("out"), tb.Subscriber("imu")
    ros.advertise("/imu", "sensor_msgs/msg/Imu")
    ros.subscribe("/out", IMAGE)
    with bridge(robot, "--from-ros imu --to-ros out@sensor_msgs/Image") as running:
        running.await_note("'sensor_msgs::msg::dds_::Imu_', which is not carried")
        assert publisher.wait_for_subscribers(1, timeout=WAIT)
        eventually(lambda: ros.writers_of("/out"))
        publisher.send({"a": FRAME, "b": FRAME})
        publisher.send(FRAME)
        assert messages.deserialize(ros.receive("/out"), IMAGE).height == 48
        assert running.stop()["out -> ROS /out"] == (1, 0, 1)
        assert "skipped a message: " in running.notes
        assert "deadline" not in running.notes


def test_a_subscriber_whose_deadline_keeps_it_from_matching_is_named(robot, ros):
    ros.subscribe("/out", IMAGE, deadline=1)
    with bridge(robot, "--to-ros out") as running:
        running.await_note("a node subscribes with a deadline")
        eventually(lambda: len(ros.topic_info("/out")) == 2)
        assert ros.writers_of("/out") == 0


def test_a_ros_topic_is_passed_on_by_a_second_bridge_as_the_first_advises(robot, ros):
    with bridge(robot, "--from-ros image:=camera --to-ros camera") as running:
        assert "/image is not sent on to /camera" in running.notes
    with bus("far"):
        subscriber = tb.Subscriber("camera")
    ros.advertise("/image", IMAGE)
    with (
        bridge(robot, "--from-ros image:=camera"),
        bridge(robot, "--to-ros camera", ROS_DOMAIN_ID="1"),
        bridge(robot, "--from-ros camera", ROS_DOMAIN_ID="1", TENSORBUS_DOMAIN="far"),
    ):
        await_link(ros, "/image", subscriber, serialize(messages.image(FRAME, "rgb8")))
        ros.publish_image("/image", FRAME, "bgr8", 5, "")
        assert contents(arrays(receive(subscriber))) == contents({"bgr8": FRAME})


def test_a_node_that_starts_later_in_the_same_domain_finds_it(robot, ros, rclpy_variables):
    publisher = tb.Publisher("late", keep_last=True)
    publisher.send(FRAME)
    domain = {"ROS_DOMAIN_ID": "7"}
    with (
        bridge(robot, "--to-ros late --node seventh", **domain),
        ros_node(robot, rclpy_variables | domain) as later,
    ):
        later.subscribe("/late", IMAGE, latched=True)
        assert messages.deserialize(later.receive("/late"), IMAGE).width == 64
        assert "/seventh" not in ros.nodes()
