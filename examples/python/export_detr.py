"""Saves a pretrained DETR, which finds COCO's 80 kinds of object, as detr.onnx and detr.txt.

It needs torch, transformers, timm and onnxscript. The weights are facebook/detr-resnet-50's.
"""

import argparse
from pathlib import Path

import torch
from transformers import DetrForObjectDetection


class Detector(torch.nn.Module):
    def __init__(self, detr: DetrForObjectDetection) -> None:
        super().__init__()
        self.detr = detr

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.detr(pixel_values=image)
        return outputs.logits, outputs.pred_boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path())
    parser.add_argument("--width", type=int, default=800)
    parser.add_argument("--height", type=int, default=608)
    arguments = parser.parse_args()

    detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    with torch.no_grad():
        torch.onnx.export(
            Detector(detr).eval(),
            (torch.zeros(1, 3, arguments.height, arguments.width),),
            arguments.folder / "detr.onnx",
            input_names=["image"],
            output_names=["logits", "pred_boxes"],
            external_data=False,
        )
    names = detr.config.id2label
    lines = (names.get(label, "") + "\n" for label in range(max(names) + 1))
    (arguments.folder / "detr.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
