"""Builds ResNet-18 as an ONNX model, from weights under timm's and torchvision's names."""

from collections.abc import Mapping

import numpy
import onnx
from onnx import helper, numpy_helper

WIDTHS = (64, 128, 256, 512)
SIDE = 224


class _Graph:
    def __init__(self, weights: Mapping[str, numpy.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: object) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def weight(self, name: str) -> str:
        self.initializers.append(numpy_helper.from_array(self.weights[name], name))
        return name

    def normalised_conv(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        padding = self.weights[f"{conv}.weight"].shape[-1] // 2
        x = self.add(
            "Conv", x, self.weight(f"{conv}.weight"), strides=[stride] * 2, pads=[padding] * 4
        )
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.add("BatchNormalization", x, *(self.weight(f"{norm}.{part}") for part in parts))

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.add("Relu", self.normalised_conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.normalised_conv(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = self.normalised_conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", x, y))


def resnet18(weights: Mapping[str, numpy.ndarray]) -> onnx.ModelProto:
    """From "image", float32 [batch, 3, 224, 224] and normalised, to "logits", [batch, 1000]."""
    graph = _Graph(weights)
    x = graph.add("Relu", graph.normalised_conv("image", "conv1", "bn1", stride=2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, len(WIDTHS) + 1):
        x = graph.block(x, f"layer{layer}.0", stride=2 if layer > 1 else 1)
        x = graph.block(x, f"layer{layer}.1", stride=1)
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add(
        "Gemm", x, graph.weight("fc.weight"), graph.weight("fc.bias"), output="logits", transB=1
    )

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, SIDE, SIDE])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])
    return helper.make_model(
        helper.make_graph(graph.nodes, "resnet18", [image], [logits], graph.initializers),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
