"""Whole models in fp16 on our execution provider, beside PyTorch at its best.

A time runs from the call until the answer is ready on the GPU. Addresses change with each call.
The parts are named as `resnet50_batch1`, `batch8_mean` and `vit_b16_start`.
"""

import contextlib
import functools
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from benchmarks.report import Row, Timing, gpu_name
from benchmarks.turns import Job, Worker

TITLES = {
    "resnet50": "ResNet-50",
    "mobilenet_v3": "MobileNetV3",
    "vit_b16": "ViT-B/16",
    "bert_base": "BERT-base, 128 tokens",
    "detector": "the detector, 640 x 640",
}
MEAN_TARGETS = {1: 0.75, 8: 1.0}

best_pairs: dict[int, list[tuple[Timing, Timing]]] = {batch: [] for batch in MEAN_TARGETS}
failed: list[str] = []


class Part:
    """`jobs` takes the module of contenders and a cache folder; `report` takes their results."""

    def __init__(
        self,
        name: str,
        title: str,
        report: Callable[..., Iterator[Row]],
        jobs: Callable[[Any, str], list[Job]] = lambda *_: [],
    ) -> None:
        self.__name__, self.__doc__ = name, title
        self.report, self.jobs = report, jobs
        self.workers: list[Worker] | None = None

    def __call__(self) -> Iterator[Row]:
        if self.workers is None:
            print("  skipped: needs a GPU, and the execution provider")
            return
        try:
            yield from self.report(*[worker.take_turn() for worker in self.workers])
        except RuntimeError as error:  # The other parts' figures are still wanted.
            print(f"  FAILED: {error}")
            failed.append(self.__name__)


@contextlib.contextmanager
def prepared(parts: Sequence[Part]) -> Iterator[None]:
    """Exports and compiles for all parts at once, which takes minutes one after another."""
    with contextlib.ExitStack() as stack:
        if parts and gpu_name():
            from benchmarks import model_contenders  # slow, since it imports PyTorch

            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
            for part in parts if model_contenders.LIBRARY.exists() else ():
                cache = stack.enter_context(tempfile.TemporaryDirectory())
                part.workers = [Worker(job) for job in part.jobs(model_contenders, cache)]
                for worker in part.workers:
                    stack.callback(worker.stop)
            for worker in (worker for part in parts for worker in part.workers or ()):
                worker.await_set_up()
        yield
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


def verdict(value: float, target: float) -> str:
    return f"(target {target:.4g}: {'met' if value <= target else 'MISSED'})"


def speed(name: str, batch: int) -> Part:
    def report(timings: list[Timing]) -> Iterator[Row]:
        ours, *others = timings
        theirs = [timing for timing in others if not timing.name.startswith("tensorbus")]
        best = min(theirs, key=lambda timing: timing.p50_us)
        best_pairs[batch].append((ours, best))
        if (name, batch) == ("resnet50", 1):
            print(f"  {ours.p50_us:.0f} µs, for an H100 or H200 {verdict(ours.p50_us, 350)}")
        yield Row(
            f"{TITLES[name]}, batch {batch}", ours, others, {best.name: 1} if batch == 1 else {}
        )

    def jobs(contenders: Any, cache: str) -> list[Job]:
        return [functools.partial(contenders.speed, name, batch, cache)]

    return Part(f"{name}_batch{batch}", f"{TITLES[name]} at batch {batch}", report, jobs)


def mean(batch: int) -> Part:
    def mean_of(name: str, timings: Sequence[Timing]) -> Timing:
        p50 = statistics.geometric_mean(timing.p50_us for timing in timings)
        return Timing(name, p50, statistics.geometric_mean(timing.p99_us for timing in timings))

    def report() -> Iterator[Row]:
        if pairs := best_pairs[batch]:
            ours, theirs = zip(*pairs, strict=True)
            peer = mean_of("PyTorch's faster way for each", theirs)
            case = f"{len(pairs)} of {len(TITLES)} models, batch {batch}"
            yield Row(case, mean_of("tensorbus", ours), [peer], {peer.name: MEAN_TARGETS[batch]})

    return Part(f"batch{batch}_mean", f"the geometric mean at batch {batch}", report)


def start(name: str) -> Part:
    def report(*costs: tuple[float, float]) -> Iterator[Row]:
        *ours, (_, their_memory) = costs
        for (seconds, memory), state, target in zip(ours, ("cold", "cached"), (10, 2), strict=True):
            timely = f" {verdict(seconds, target)}" if name == "resnet50" else ""
            size = f"{memory:.0f} MiB {verdict(memory, their_memory)}"
            print(f"  {state}: {seconds:.1f} s{timely}, {size}")
        print(f"  PyTorch, graph replay: {their_memory:.0f} MiB")
        yield from ()

    def jobs(contenders: Any, cache: str) -> list[Job]:
        ours = [
            functools.partial(contenders.our_start, name, cache, cold) for cold in (True, False)
        ]
        return [*ours, functools.partial(contenders.their_start, name)]

    title = f"{TITLES[name]}: from opening it to its first answer, and GPU memory"
    return Part(f"{name}_start", title, report, jobs)


PARTS = [
    *(part for size in MEAN_TARGETS for part in (*(speed(n, size) for n in TITLES), mean(size))),
    *(start(name) for name in TITLES),
]
