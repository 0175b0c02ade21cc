"""Small models and messages, with the names, ports and shapes of those in the manual."""

import numpy
import onnx
import onnx.parser
from PIL import Image

from docs.pages import snippets


def _constant_outputs(inputs, **outputs):
    """Each output has its shape, the first input's batch, and zeros."""
    first = inputs.split("]")[1].split(",")[0].strip()
    rank = inputs.split("]")[0].count(",") + 1
    nodes = [f"mean = ReduceMean<axes = {list(range(1, rank))}, keepdims = 0>({first})"]
    nodes.append("nothing = Sub(mean, mean)")
    constants, ports = [], []
    for name, shape in outputs.items():
        ports.append(f"float[n, {', '.join(map(str, shape))}] {name}")
        for part, values in ("ones", [-1] + [1] * len(shape)), ("shape", [1, *shape]):
            constants.append(f"int64[{len(values)}] {name}_{part} = {{{str(values)[1:-1]}}}")
        nodes.append(f"{name}_seed = Reshape(nothing, {name}_ones)")
        nodes.append(f"{name} = Expand({name}_seed, {name}_shape)")
    return f"({inputs}) => ({', '.join(ports)}) <{', '.join(constants)}> {{ {' '.join(nodes)} }}"


_IMAGE = "float[n, 3, 224, 224]"
MODELS = {
    "resnet18": _constant_outputs(f"{_IMAGE} image", logits=[1000]),
    "resnet50": _constant_outputs(f"{_IMAGE} image", logits=[1000]),
    "yolov8n": _constant_outputs("float[n, 3, 640, 640] images", output0=[84, 8400]),
    "detr": _constant_outputs("float[n, 3, h, w] image", logits=[100, 92], pred_boxes=[100, 4]),
    "stereo": _constant_outputs(f"{_IMAGE} left, {_IMAGE} right", depth=[224, 224]),
    "fusion": _constant_outputs("float[n, 3, h, w] image, float[n, 6] imu", pose=[7]),
    "policy": _constant_outputs(
        "float[n, 6] obs, float[n, 8] h_in, float[n, 8] c_in", action=[2], h_out=[8], c_out=[8]
    ),
    "models/encoder": _constant_outputs(f"{_IMAGE} image", features=[16]),
    "models/policy": _constant_outputs(
        "float[n, 16] features, float[n, 6] joints, float[n, 8] h_in", action=[2], h_out=[8]
    ),
}
FRAME = numpy.zeros((48, 64, 3), "uint8")
INPUT = numpy.zeros((1, 3, 224, 224), "float32")
_READING = numpy.zeros((1, 6), "float32")
MESSAGES = dict.fromkeys(["camera", "front", "rear", "camera/left", "camera/right"], FRAME)
MESSAGES |= dict.fromkeys(["imu", "observation", "robot/joints", "logits", "labels"], _READING)
MESSAGES |= {"images": INPUT, "detections": {"scores": _READING[0], "boxes": _READING}}


def write_files(folder):
    for name, text in MODELS.items():
        path = folder / f"{name}.onnx"
        path.parent.mkdir(exist_ok=True)
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {text}'), path
        )
    (folder / "robot.toml").write_text(*snippets("pipelines.md", "toml"))
    (folder / "photos").mkdir()
    Image.fromarray(FRAME).save(folder / "photos" / "black.jpg")
