"""The networks that neither torchvision nor transformers has."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def unit(before: int, after: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.SiLU())


class CrossStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every stage of that is kept."""

    def __init__(self, before: int, after: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        half = after // 2
        self.shortcut = shortcut
        self.entry = unit(before, after)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth)
        )
        self.exit = unit((2 + depth) * half, after)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.entry(x).chunk(2, 1))
        for bottleneck in self.bottlenecks:
            y = bottleneck(parts[-1])
            parts.append(parts[-1] + y if self.shortcut else y)
        return self.exit(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.entry = unit(channels, channels // 2)
        self.exit = unit(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.entry(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.exit(torch.cat(parts, 1))


class Detector(nn.Module):
    """In the style of YOLOv8n. Gives [batch, 4 + classes, anchors]: centre, size and scores."""

    BINS = 16

    def __init__(self, width: int = 16, classes: int = 80) -> None:
        super().__init__()
        a, b, c, d, e = (width << level for level in range(5))
        self.classes = classes
        self.stem = nn.Sequential(unit(3, a, 3, 2), unit(a, b, 3, 2), CrossStage(b, b, 1, True))
        self.stages = nn.ModuleList(
            [
                nn.Sequential(unit(b, c, 3, 2), CrossStage(c, c, 2, True)),
                nn.Sequential(unit(c, d, 3, 2), CrossStage(d, d, 2, True)),
                nn.Sequential(unit(d, e, 3, 2), CrossStage(e, e, 1, True), PoolingPyramid(e)),
            ]
        )
        self.up = nn.ModuleList([CrossStage(e + d, d), CrossStage(d + c, c)])
        self.shrink = nn.ModuleList([unit(c, c, 3, 2), unit(d, d, 3, 2)])
        self.down = nn.ModuleList([CrossStage(c + d, d), CrossStage(d + e, e)])

        def heads(count: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(unit(x, count, 3), unit(count, count, 3), nn.Conv2d(count, count, 1))
                for x in (c, d, e)
            )

        self.boxes = heads(4 * self.BINS)
        self.scores = heads(classes)
        self.register_buffer("bins", torch.arange(float(self.BINS)).view(1, -1, 1, 1))

    def features(self, x: Tensor) -> list[Tensor]:
        fine = self.stages[0](self.stem(x))
        middle = self.stages[1](fine)
        coarse = self.stages[2](middle)
        middle = self.up[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.up[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.down[0](torch.cat([self.shrink[0](fine), middle], 1))
        return [fine, middle, self.down[1](torch.cat([self.shrink[1](middle), coarse], 1))]

    def forward(self, x: Tensor) -> Tensor:
        like = {"dtype": x.dtype, "device": x.device}
        levels, anchors, strides = [], [], []
        for level, y in enumerate(self.features(x)):
            levels.append(torch.cat([self.boxes[level](y), self.scores[level](y)], 1).flatten(2))
            rows, columns = (torch.arange(size, device=x.device) + 0.5 for size in y.shape[2:])
            anchors.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1))
            strides.append(torch.full((1, y.shape[2] * y.shape[3]), 8 << level, **like))
        sides, scores = torch.cat(levels, 2).split([4 * self.BINS, self.classes], 1)
        odds = sides.unflatten(1, (4, self.BINS)).transpose(1, 2).softmax(1)
        near, far = functional.conv2d(odds, self.bins).squeeze(1).chunk(2, 1)
        centres = torch.cat(anchors, 1).to(x.dtype)
        first, last = centres - near, centres + far
        boxes = torch.cat([(first + last) / 2, last - first], 1) * torch.cat(strides, 1)
        return torch.cat([boxes, scores.sigmoid()], 1)


class UNet(nn.Module):
    """It grows by transposed convolutions, and at the finest level by bilinear interpolation."""

    def __init__(self, width: int = 32, depth: int = 4, classes: int = 2) -> None:
        super().__init__()

        def block(before: int, after: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for channels in (before, after):
                convolution = nn.Conv2d(channels, after, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
            return nn.Sequential(*layers)

        widths = [width << level for level in range(depth + 1)]
        self.down = nn.ModuleList(block(*pair) for pair in itertools.pairwise([3, *widths]))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in widths[-2:0:-1])
        bilinear = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.grow.append(nn.Sequential(nn.Conv2d(2 * width, width, 1), bilinear))
        self.up = nn.ModuleList(block(2 * c, c) for c in widths[-2::-1])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = []
        for block in self.down:
            skipped.append(block(functional.max_pool2d(skipped[-1], 2) if skipped else x))
        y = skipped.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            y = block(torch.cat([skipped.pop(), grow(y)], 1))
        return self.head(y)


class RecurrentPolicy(nn.Module):
    """Observations [batch, steps, 48] and the state give actions and the next state."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.memory = nn.LSTM(48, width, num_layers=2, batch_first=True)
        self.actor = nn.Sequential(nn.Linear(width, width), nn.ELU(), nn.Linear(width, 12))

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        state = (hidden.transpose(0, 1).contiguous(), cell.transpose(0, 1).contiguous())
        y, (hidden, cell) = self.memory(x, state)
        return self.actor(y[:, -1]).tanh(), hidden.transpose(0, 1), cell.transpose(0, 1)


def perceptron(width: int = 512) -> nn.Sequential:
    """Observations [batch, 48] give actions [batch, 12]."""
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise([48, width, width // 2, width // 4, 12]):
        layers += [nn.Linear(before, after), nn.ELU()]
    return nn.Sequential(*layers[:-1])
