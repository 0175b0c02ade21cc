"""The loop of `tensorbus run`, as a class."""

import math
import numbers
import operator
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from tensorbus._core import ClosedError, Model, ServerStats, _Server, _vision
from tensorbus.vision import _as_text

_Topics = str | Sequence[str | tuple[str, str]] | Mapping[str, str]
_Names = str | Sequence[str]
_Channels = float | Sequence[float]


def _inputs(inputs: _Topics) -> list[tuple[str, str]]:
    """Pairs of an input's name, which may be empty, and a topic."""
    if isinstance(inputs, Mapping):
        return list(inputs.items())
    entries = [inputs] if isinstance(inputs, str) else inputs
    return [entry if isinstance(entry, tuple) else ("", entry) for entry in entries]


def _text(name: str, value: object) -> str:
    """A value as the flag of that name takes it."""
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        has_unit = name in ("match", "batch-wait", "spin") and math.isfinite(value)
        return f"{value}s" if has_unit else str(value)
    if isinstance(value, Sequence) and name in ("resize", "crop"):
        return ",".join(_text(name, part) for part in value)
    raise TypeError(f"{name.replace('-', '_')} cannot be {value!r}")


def _is_on(name: str, value: object) -> bool:
    return bool(_vision.to_switch(value, name.replace("-", "_")))


def _settings(
    values: Mapping[str, object], switches: Mapping[str, bool], lists: Mapping[str, _Names | None]
) -> Iterator[tuple[str, str]]:
    yield from ((name, _text(name, value)) for name, value in values.items() if value is not None)
    yield from ((name, "") for name, value in switches.items() if _is_on(name, value))
    for name, names in lists.items():
        if names is not None:
            yield from (
                (name, one) for one in ([names] if isinstance(names, str) else names or [""])
            )


class _RejectionLog:
    """A camera that sends the wrong thing does so many times a second: one line is enough."""

    def __init__(self) -> None:
        self._reason, self._time = "", 0.0

    def __call__(self, what: str, reason: str) -> None:
        if reason != self._reason or time.monotonic() - self._time >= 1:
            import logging  # It takes longer to import than all of tensorbus.

            self._reason, self._time = reason, time.monotonic()
            logging.getLogger("tensorbus").warning("rejected %s: %s", what, reason)


class Server:
    """From topics, through a model, to a topic. One thread serves; any may call `close`.

    A path in place of a `Model` is opened on a GPU if there is one, as `tensorbus run` does.

    `inputs` is a topic, a list of topics, or a dict from the model's inputs to topics. With
    `batch_wait`, `output` may be a list with a topic for each of them. The keywords are the flags
    of `tensorbus run`: times are in seconds, `resize` is (width, height), `normalize` may be
    (mean, std), and `state` maps outputs to inputs. `on_reject(what, reason)` is called for each
    input that gives no result; by default that is logged.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        inputs: _Topics,
        output: _Names,
        *,
        out_device: str | None = None,
        delivery: Literal["latest", "lossless"] = "latest",
        depth: int | None = None,
        memory_limit: int | str | None = None,
        spin: float | None = None,
        match: float | Literal["exact"] | None = None,
        batch_wait: float | None = None,
        state: Mapping[str, str] | None = None,
        resize: int | tuple[int, int] | str | None = None,
        letterbox: bool = False,
        pad: int | None = None,
        center_crop: float | None = None,
        crop: tuple[int, int, int, int] | None = None,
        filter: Literal["antialias", "bilinear", "nearest"] | None = None,
        normalize: str | tuple[_Channels, _Channels] | None = None,
        bgr: bool = False,
        pixel_format: str | None = None,
        yuv: str | None = None,
        to_bgr: bool = False,
        layout: Literal["nchw", "nhwc"] | None = None,
        images: _Names | None = None,
        top_k: int | None = None,
        softmax: bool = True,
        argmax: bool = False,
        nms: float | None = None,
        min_score: float | None = None,
        max_detections: int | None = None,
        across_classes: bool = False,
        box_layout: str | None = None,
        decode: _Names | None = None,
        publish: _Names | None = None,
        on_reject: Callable[[str, str], object] | None = None,
    ) -> None:
        if on_reject is not None and not callable(on_reject):
            raise TypeError(f"on_reject must be a function, not {on_reject!r}")
        if images is not None and not images:
            raise ValueError("images must name an input; None takes all that look like images")
        values = {
            "delivery": delivery,
            "depth": depth,
            "memory-limit": memory_limit,
            "spin": spin,
            "match": match,
            "batch-wait": batch_wait,
            "resize": resize,
            "pad": pad,
            "center-crop": center_crop,
            "crop": crop,
            "filter": filter,
            "normalize": _as_text(normalize),
            "pixel-format": pixel_format,
            "yuv": yuv,
            "layout": layout,
            "top-k": top_k,
            "nms": nms,
            "min-score": min_score,
            "max-detections": max_detections,
            "box-layout": box_layout,
        }
        switches = {
            "letterbox": letterbox,
            "bgr": bgr,
            "to-bgr": to_bgr,
            "no-softmax": not _is_on("softmax", softmax),
            "argmax": argmax,
            "across-classes": across_classes,
        }
        lists = {"images": images, "decode": decode, "publish": publish}
        settings = list(_settings(values, switches, lists))

        named = _inputs(inputs)
        outputs = [""] * len(named) if isinstance(output, str) else list(output)
        if len(outputs) != len(named):
            raise ValueError(
                f"expected one output topic, or one for each of the {len(named)} input topics, "
                f"but got {len(outputs)}"
            )
        topics = [(topic, name, to) for (name, topic), to in zip(named, outputs, strict=True)]
        shared = output if isinstance(output, str) else ""
        feedback = list(dict(state or {}).items())

        self.model = model if isinstance(model, Model) else Model(model, "auto")
        self._core = _Server(self.model, topics, shared, out_device, feedback, settings)
        self._on_reject = on_reject or _RejectionLog()
        self._is_batched = batch_wait is not None

    def step(self, timeout: float | None = None) -> bool:
        """Waits for input, and serves it. False if the time is up, or the input is rejected."""
        published, rejections = self._core.step(timeout)
        for what, reason in rejections:
            self._on_reject(what, reason)
        return published

    def run(self, count: int | None = None) -> None:
        """Serves until it has published `count` results, or until it is closed."""
        if count is not None and operator.index(count) < 0:
            raise ValueError(f"count must be at least 0, not {count}")
        published, before = 0, self.stats.published
        try:
            while count is None or published < count:
                published += self.step()
                if count is not None and self._is_batched:
                    published = self.stats.published - before
        except ClosedError:
            return

    def wait_for_subscribers(self, count: int = 1, timeout: float | None = None) -> bool:
        """Whether each output topic had that many within `timeout` seconds."""
        return self._core.wait_for_subscribers(count, timeout)

    @property
    def stats(self) -> ServerStats:
        """Its figures at this moment."""
        return self._core.stats

    def close(self) -> None:
        """Ends `run`. What has been published is still delivered."""
        self._core.close()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
