"""Networks with random weights that behave like trained ones, and their ONNX files."""

import contextlib
import copy
import dataclasses
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping

import torch
import torchvision
from torch import Tensor, nn

from . import architectures

Inputs = dict[str, Tensor]


@dataclasses.dataclass(frozen=True)
class Network:
    """With `small` it has the same kinds of layers, but few and narrow ones."""

    layers: Callable[[bool], nn.Module]
    inputs_of: Callable[[int, bool], Inputs]
    # The axes of the first input, beside the batch, that a dynamic export leaves open.
    open_axes: tuple[int, ...] = ()

    def inputs(self, batch: int = 1, small: bool = False) -> Inputs:
        """In the order of the network's arguments. Each call gives other values."""
        return self.inputs_of(batch, small)

    def build(self, small: bool = False) -> nn.Module:
        """In float32, for inference. It returns a tensor, or a tuple of them."""
        torch.manual_seed(0)
        return enliven(self.layers(small), self.inputs(4, small))


@torch.no_grad()
def enliven(network: nn.Module, inputs: Inputs) -> nn.Module:
    """Activations keep their size from layer to layer, and the answer depends on every layer."""
    for name, parameter in network.named_parameters():
        if "layer_scale" in name:
            parameter.uniform_(0.2, 0.6)
        elif "bias" in name or "token" in name:
            parameter.normal_(0, 0.2)
        elif parameter.ndim == 1:
            parameter.clamp_(min=0.25).mul_(torch.rand_like(parameter) + 0.5)
        else:
            parameter.normal_(0, parameter[0].numel() ** -0.5)
        # Strong branches would make all tokens alike within a few layers that end in a norm.
        if re.search(r"(output\.dense|o_proj|out_proj|fc2)\.", name):
            parameter.mul_(0.3)
    network.eval().requires_grad_(False)
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(_calibrate) for norm in norms]
    if hooks:
        network(*inputs.values())
    for hook in hooks:
        hook.remove()
    return network


def _calibrate(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    # A channel that hardly varies would magnify rounding errors, as no trained one does.
    norm.running_var.copy_(variance + 0.2 * variance.mean())
    norm.running_mean.copy_(mean / 2)


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """In these networks each one is registered right after its convolution."""
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    if any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
        raise ValueError("a batch norm follows no convolution, so it was not folded")
    return network


def images(count: int, height: int = 224, width: int = 224) -> Tensor:
    """Blotches under noise. Noise alone would average out, and all would get the same answer."""
    blotches = nn.functional.interpolate(torch.randn(count, 3, 2, 2), (height, width))
    return blotches + torch.randn(count, 3, height, width) * torch.rand(count, 1, 1, 1)


def resnet(name: str) -> nn.Module:
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, zero_init_residual=True)
    return enliven(network, {"x": images(8, 64, 64)})


def _pictures(size: int, small_size: int = 32) -> Callable[[int, bool], Inputs]:
    return lambda batch, small: {"x": images(batch, *[small_size if small else size] * 2)}


def _sentences(batch: int, small: bool) -> Inputs:
    tokens = 12 if small else 128
    lengths = torch.randint(tokens // 2, tokens, (batch, 1))
    return {
        "input_ids": torch.randint(100, (batch, tokens)),
        "attention_mask": (torch.arange(tokens) < lengths).long(),
        "token_type_ids": (torch.arange(tokens) > lengths // 2).long(),
    }


def _observations_and_state(batch: int, small: bool) -> Inputs:
    hidden, cell = torch.randn(2, batch, 2, 16 if small else 256) / 2
    return {"x": torch.randn(batch, 3 if small else 1, 48), "hidden": hidden, "cell": cell}


class _Fields(nn.Module):
    """A model of the transformers library that takes and returns plain tensors."""

    def __init__(self, kind: str, fields: tuple[str, ...], **settings: object) -> None:
        super().__init__()
        import transformers  # slow, and few networks need it

        model = getattr(transformers, kind)
        self.model = model(model.config_class(**settings))
        self.fields = fields

    def forward(self, x: Tensor, *more: Tensor) -> tuple[Tensor, ...]:
        result = self.model(
            x, **dict(zip(("attention_mask", "token_type_ids"), more, strict=False))
        )
        return tuple(result[field] for field in self.fields)


def _encoder(kind: str, small: bool, width: int, layers: int, heads: int, **more: int) -> nn.Module:
    if small:
        width, layers, heads = 32, 2, 2
    sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads}
    if kind == "BertModel":
        more |= {"intermediate_size": 4 * width, "vocab_size": 100 if small else 30522}
    return _Fields(kind, ("last_hidden_state", "pooler_output"), **sizes, **more)


def _detr(small: bool) -> nn.Module:
    import transformers

    thin = {"embedding_size": 8, "hidden_sizes": [16, 16, 32, 32], "depths": [1] * 4}
    backbone = transformers.ResNetConfig(out_features=["stage4"], **(thin if small else {}))
    sizes = {"d_model": 32, "num_queries": 5}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_ffn_dim": 32, f"{side}_attention_heads": 2}
    # Version 4 of transformers would download a backbone otherwise.
    offline = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
    settings = offline | (sizes if small else {})
    fields = ("logits", "pred_boxes")
    return _Fields("DetrForObjectDetection", fields, backbone_config=backbone, **settings)


def _resnet50(small: bool) -> nn.Module:
    blocks = [1] * 4 if small else [3, 4, 6, 3]
    return torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck,
        blocks,
        zero_init_residual=True,
        width_per_group=4 if small else 64,
    )


def _mobilenet(small: bool) -> nn.Module:
    return torchvision.models.get_model("mobilenet_v3_small" if small else "mobilenet_v3_large")


def _efficientnet(small: bool) -> nn.Module:
    if not small:
        return torchvision.models.efficientnet_b0()
    stage = torchvision.models.efficientnet.MBConvConfig
    stages = [stage(1, 3, 1, 16, 8, 1), stage(6, 5, 2, 8, 16, 2)]
    return torchvision.models.EfficientNet(stages, dropout=0.2)


def _convnext(small: bool) -> nn.Module:
    if not small:
        return torchvision.models.convnext_tiny()
    stage = torchvision.models.convnext.CNBlockConfig
    return torchvision.models.ConvNeXt([stage(16, 32, 1), stage(32, None, 2)])


def _vit(small: bool) -> nn.Module:
    if small:
        return torchvision.models.VisionTransformer(32, 8, 2, 2, 32, 64)
    return torchvision.models.vit_b_16()


NETWORKS = {
    "resnet50": Network(_resnet50, _pictures(224), (2, 3)),
    "mobilenet_v3": Network(_mobilenet, _pictures(224, 64), (2, 3)),
    "efficientnet_b0": Network(_efficientnet, _pictures(224), (2, 3)),
    "convnext_t": Network(_convnext, _pictures(224), (2, 3)),
    "vit_b16": Network(_vit, _pictures(224)),
    # Its table of positions is for larger images, as in the published model, and is resized.
    "dinov2_s": Network(
        lambda small: _encoder("Dinov2Model", small, 384, 12, 6, image_size=518, patch_size=14),
        _pictures(224, 42),
        (2, 3),
    ),
    "bert_base": Network(lambda small: _encoder("BertModel", small, 768, 12, 12), _sentences, (1,)),
    "minilm": Network(lambda small: _encoder("BertModel", small, 384, 6, 12), _sentences, (1,)),
    "detr": Network(_detr, _pictures(640, 64), (2, 3)),
    "detector": Network(
        lambda small: architectures.Detector(*((4, 8) if small else ())), _pictures(640, 64), (2, 3)
    ),
    "unet": Network(
        lambda small: architectures.UNet(*((8, 2) if small else ())), _pictures(256, 16), (2, 3)
    ),
    "mlp": Network(
        lambda small: architectures.perceptron(32 if small else 512),
        lambda batch, _: {"x": torch.randn(batch, 48)},
    ),
    "lstm": Network(
        lambda small: architectures.RecurrentPolicy(16 if small else 256), _observations_and_state
    ),
}


@contextlib.contextmanager
def _without_fast_attention() -> Iterator[None]:
    """PyTorch's fused operator for frozen attention layers has no ONNX form."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def export(
    network: nn.Module,
    example: Tensor | Mapping[str, Tensor],
    dynamic: bool | tuple[int, ...] = False,
    dynamo: bool = False,
    **options: object,
) -> bytes:
    """A lone input is named `x`, and the first output `y`.

    `dynamic` leaves the batch open, and the axes that it lists; True lists an image's two.
    """
    inputs = {"x": example} if isinstance(example, Tensor) else dict(example)
    if isinstance(network, _Fields) and network.model.dtype != torch.float32 and not dynamo:
        # That exporter gives `scaled_dot_product_attention` a float32 mask, and so an invalid file.
        network = copy.deepcopy(network)
        network.model.set_attn_implementation("eager")
    listed = (2, 3) if dynamic is True else dynamic or ()
    axes = {
        name: {axis: f"axis{axis}" for axis in (0, *listed) if axis < tensor.ndim}
        for name, tensor in inputs.items()
    }
    file = io.BytesIO()
    if dynamic is not False and dynamo:
        shapes = torch.export.ShapesCollection()
        for name, tensor in inputs.items():
            shapes[tensor] = dict.fromkeys(axes[name], torch.export.Dim.AUTO)
        options["dynamic_shapes"] = shapes.dynamic_shapes(network, tuple(inputs.values()))
    elif dynamic is not False:
        options["dynamic_axes"] = axes | {"y": {0: "axis0"}}
    with warnings.catch_warnings(), _without_fast_attention():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            tuple(inputs.values()),
            None if dynamo else file,
            input_names=list(inputs),
            output_names=["y"],
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    return program.model_proto.SerializeToString() if dynamo else file.getvalue()
