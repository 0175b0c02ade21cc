"""Networks with random weights that behave like trained ones, and their ONNX files."""

import io
import warnings

import torch
import torchvision


def resnet(name: str) -> torch.nn.Module:
    """Activations keep their size from layer to layer, and the answer depends on the image."""
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name, zero_init_residual=True)
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.clamp_(min=0.25).mul_(torch.rand_like(layer.weight) + 0.5)
                layer.bias.normal_(0, 0.2)
                layer.momentum = 1.0
        network(images(8, 64, 64))
    return network.eval().requires_grad_(False)


def images(count: int, height: int = 224, width: int = 224) -> torch.Tensor:
    """Blotches under noise. Noise alone would average out, and all would get the same answer."""
    blotches = torch.nn.functional.interpolate(torch.randn(count, 3, 2, 2), (height, width))
    return blotches + torch.randn(count, 3, height, width) * torch.rand(count, 1, 1, 1)


def export(
    network: torch.nn.Module, example: torch.Tensor, dynamic: bool = False, **options: object
) -> bytes:
    """With the TorchScript exporter. The input is `x` and the output `y`."""
    file = io.BytesIO()
    axes = {"x": {0: "batch", 2: "height", 3: "width"}, "y": {0: "batch"}} if dynamic else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            file,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes=axes,
            dynamo=False,
            **options,
        )
    return file.getvalue()
