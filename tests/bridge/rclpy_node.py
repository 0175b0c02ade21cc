"""A real ROS 2 node, on its default DDS, that does what a test asks through a pair of pipes."""

import array
import ctypes
import os
import pickle
import queue
import sys
import threading

import rclpy
import rclpy.exceptions
import rclpy.executors
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from rclpy.topic_or_service_is_hidden import topic_or_service_is_hidden
from sensor_msgs import msg

STAND_INS = {
    "vision_msgs/msg/Detection2DArray": msg.Joy,
    "tensor_msgs/msg/ExperimentalTensor": msg.LaserScan,
    "tensorbus_msgs/msg/Tensors": msg.JointState,
}


def rename(stand_in, name):
    """The wheels lack these types. As raw bytes, any type of unbounded size does under the name."""
    support = "rosidl_typesupport_fastrtps_c"
    library = ctypes.CDLL(f"libsensor_msgs__{support}.so")
    symbol = f"{support}__get_message_type_support_handle__sensor_msgs__msg__{stand_in.__name__}"
    get_handle = library[symbol]
    get_handle.restype = ctypes.POINTER(ctypes.c_void_p)
    names = ctypes.cast(get_handle()[1], ctypes.POINTER(ctypes.c_char_p))
    package, _, short = name.split("/")
    stand_in.names = names[0], names[1] = f"{package}::msg".encode(), short.encode()


def kind(type_name):
    return STAND_INS.get(type_name) or getattr(msg, type_name.split("/")[-1])


def qos(reliable=True, latched=False, depth=100, deadline=0):
    return QoSProfile(
        depth=depth,
        deadline=Duration(seconds=deadline),
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class Client:
    def __init__(self, node):
        self.node = node
        self.publishers, self.subscriptions, self.inboxes = {}, {}, {}

    def advertise(self, topic, type_name, **service):
        self.publishers[topic] = self.node.create_publisher(kind(type_name), topic, qos(**service))

    def subscribe(self, topic, type_name, **service):
        """Real types pass through ROS 2's own deserialiser."""
        inbox = self.inboxes[topic] = queue.SimpleQueue()
        raw = type_name in STAND_INS
        self.subscriptions[topic] = self.node.create_subscription(
            kind(type_name),
            topic,
            lambda message: inbox.put(message if raw else serialize_message(message)),
            qos(**service),
            raw=raw,
        )

    def publish(self, topic, data):
        self.publishers[topic].publish(data)

    def publish_image(self, topic, pixels, encoding, stamp_ns, frame_id):
        image = msg.Image(height=len(pixels), width=pixels.shape[1], step=pixels[0].nbytes)
        image.encoding, image.header.frame_id = encoding, frame_id
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        image.data = array.array("B", pixels.tobytes())
        self.publishers[topic].publish(image)

    def take(self, topic, timeout):
        try:
            return self.inboxes[topic].get(timeout=timeout)
        except queue.Empty:
            return None

    def readers_of(self, topic):
        return self.publishers[topic].get_subscription_count()

    def writers_of(self, topic):
        return self.subscriptions[topic].get_publisher_count()

    def nodes(self):
        """What `ros2 node list` shows."""
        return self.node.get_fully_qualified_node_names()

    def topic_info(self, topic):
        """What `ros2 topic info --verbose` shows."""
        found = self.node.get_publishers_info_by_topic(topic)
        found += self.node.get_subscriptions_info_by_topic(topic)
        return [
            (
                one.endpoint_type.name,
                one.topic_type,
                str(one.topic_type_hash),
                one.qos_profile.reliability.name,
            )
            for one in found
        ]

    def node_info(self, name, namespace):
        """What `ros2 node info` shows: the topics that it writes and reads, but for hidden ones."""
        written = self.node.get_publisher_names_and_types_by_node(name, namespace)
        read = self.node.get_subscriber_names_and_types_by_node(name, namespace)
        return tuple(
            {topic: types for topic, types in found if not topic_or_service_is_hidden(topic)}
            for found in (written, read)
        )

    def unsubscribe(self, topic):
        self.node.destroy_subscription(self.subscriptions.pop(topic))

    def reset(self):
        for topic in list(self.subscriptions):
            self.unsubscribe(topic)
        while self.publishers:
            self.node.destroy_publisher(self.publishers.popitem()[1])


def spin(executor):
    while rclpy.ok():
        try:
            executor.spin_once()
        except (rclpy.executors.ExternalShutdownException, rclpy.exceptions.InvalidHandle):
            continue  # A subscription was destroyed under it, or the end has come.


def main():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Fast DDS logs to standard output.
    for name, stand_in in STAND_INS.items():
        rename(stand_in, name)
    rclpy.init()
    node = rclpy.create_node("client", enable_rosout=False, start_parameter_services=False)
    executor = rclpy.executors.SingleThreadedExecutor()
    executor.add_node(node)
    thread = threading.Thread(target=spin, args=[executor], daemon=True)
    thread.start()
    client = Client(node)
    while sys.stdin.buffer.peek(1):
        method, arguments, keywords = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(client, method)(*arguments, **keywords), answers)
        answers.flush()
    rclpy.shutdown()
    thread.join()
    node.destroy_node()


main()
