"""A ROS 2 node that uses tensorbus directly, with no bridge.

It puts each image of the ROS topic `image` on the bus, and tells ROS where the best detection lies.

    tensorbus run detector.onnx --in camera --out detections --normalize unit --nms 0.5 &
    python detector_node.py --ros-args -r image:=/camera/image_raw
"""

import contextlib
import threading

import numpy
import rclpy
import tensorbus as tb
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, RegionOfInterest


class Detector(Node):
    def __init__(self, frames: tb.Publisher) -> None:
        super().__init__("detector")
        self.frames = frames
        self.regions = self.create_publisher(RegionOfInterest, "region", 10)
        self.create_subscription(Image, "image", self.on_image, qos_profile_sensor_data)

    def on_image(self, image: Image) -> None:
        if image.encoding not in ("rgb8", "bgr8"):
            self.get_logger().error(f"expected rgb8 or bgr8, not {image.encoding!r}", once=True)
            return
        rows = numpy.frombuffer(image.data, "uint8").reshape(image.height, image.step)
        pixels = rows[:, : image.width * 3].reshape(image.height, image.width, 3)
        stamp = image.header.stamp.sec * 10**9 + image.header.stamp.nanosec
        # The tensor's name gives its pixel format. This is the frame's one copy.
        self.frames.send({image.encoding: pixels}, stamp_ns=stamp, frame_id=image.header.frame_id)

    def relay(self, detections: tb.Subscriber) -> None:
        """Until the subscriber is closed. rclpy cannot wait for it, so it has a thread."""
        for message in detections:
            scores = numpy.asarray(message["scores"])
            if scores.size:
                box = numpy.asarray(message["boxes"])[scores.argmax()].clip(min=0)
                x1, y1, x2, y2 = (round(float(edge)) for edge in box)
                region = RegionOfInterest(x_offset=x1, y_offset=y1, width=x2 - x1, height=y2 - y1)
                self.regions.publish(region)


def main() -> None:
    rclpy.init()
    with tb.Publisher("camera") as frames, tb.Subscriber("detections", device="cpu") as detections:
        node = Detector(frames)
        thread = threading.Thread(target=node.relay, args=[detections])
        thread.start()
        with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    thread.join()
    node.destroy_node()
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
