"""One-way hand-offs between two Python processes, timed as harness.hpp does.

Each transport is two generators. The writer's yields a function that sends a message of the size
given; the reader's, one that polls until a message has come and returns it. No array is made.
"""

import contextlib
import ctypes
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

Side = Callable[[int, Any], Iterator[Callable[[], object]]]


def tensorbus_writer(size: int, _: object) -> Iterator[Callable[[], object]]:
    import tensorbus as tb

    with tb.Publisher("handoff") as publisher:
        publisher.wait_for_subscribers(1)
        shape = (size,)
        yield lambda: publisher.loan(shape, "uint8").publish()


def tensorbus_reader(size: int, _: object) -> Iterator[Callable[[], object]]:
    import tensorbus as tb

    with tb.Subscriber("handoff", spin=60.0) as subscriber:
        yield subscriber.receive


def _iceoryx2_service(size: int) -> tuple[Any, Any]:
    import iceoryx2

    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    node = iceoryx2.NodeBuilder.new().create(iceoryx2.ServiceType.Ipc)
    # A fixed-size payload and the least capacity, which is its fastest setting.
    payload = type(
        f"Bytes{size}", (ctypes.Structure,), {"_fields_": [("b", ctypes.c_uint8 * size)]}
    )
    name = iceoryx2.ServiceName.new(f"handoff/{os.getppid()}/{size}")
    builder = node.service_builder(name).publish_subscribe(payload)
    builder = builder.max_publishers(1).max_subscribers(1).history_size(0)
    return node, builder.subscriber_max_buffer_size(1).enable_safe_overflow(True).open_or_create()


def iceoryx2_writer(size: int, _: object) -> Iterator[Callable[[], object]]:
    _node, service = _iceoryx2_service(size)
    publisher = service.publisher_builder().create()
    yield lambda: publisher.loan_uninit().assume_init().send()


def iceoryx2_reader(size: int, _: object) -> Iterator[Callable[[], object]]:
    _node, service = _iceoryx2_service(size)
    yield polling(service.subscriber_builder().create().receive)


def _zenoh_session(role: str) -> Any:
    import zenoh

    config = zenoh.Config()
    address = f'["unixsock-stream/{os.environ["TENSORBUS_RUNTIME_DIR"]}/zenoh"]'
    settings = {
        "scouting/multicast/enabled": "false",
        "scouting/gossip/enabled": "false",
        "listen/endpoints": address if role == "listen" else "[]",
        "connect/endpoints": address if role == "connect" else "[]",
        "transport/shared_memory/enabled": "true",
        "transport/shared_memory/mode": '"init"',
        "transport/unicast/qos/enabled": "false",
        "transport/unicast/lowlatency": "true",
    }
    for key, value in settings.items():
        config.insert_json5(key, value)
    return zenoh.open(config)


def zenoh_writer(size: int, _: object) -> Iterator[Callable[[], object]]:
    from zenoh import shm

    with _zenoh_session("connect") as session:
        provider = shm.ShmProvider.default_backend(max(4 * size, 1 << 20))
        policy = shm.BlockOn(shm.GarbageCollect())
        publisher = session.declare_publisher("handoff", express=True)
        while not publisher.matching_status.matching:
            time.sleep(0.01)
        yield lambda: publisher.put(provider.alloc(size, policy))


def zenoh_reader(size: int, _: object) -> Iterator[Callable[[], object]]:
    with _zenoh_session("listen") as session:
        yield polling(session.declare_subscriber("handoff").try_recv)


def torch_writer(size: int, queue: Any) -> Iterator[Callable[[], object]]:
    import torch.multiprocessing  # Registers how tensors are pickled.

    buffers = [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(2)]

    def send() -> None:
        buffers.reverse()
        buffers[0][:64].fill_(1)
        queue.put(buffers[0])

    yield send


def torch_reader(size: int, queue: Any) -> Iterator[Callable[[], object]]:
    import torch.multiprocessing

    sink = torch.zeros(64, dtype=torch.uint8, device="cuda")
    last = []  # While one tensor lives, PyTorch keeps its block mapped.

    def receive() -> object:
        tensor = queue.get()
        sink.add_(tensor[:64])
        torch.cuda.current_stream().synchronize()
        last[:] = [*last[-2:], tensor]
        return tensor

    yield receive


def polling(try_receive: Callable[[], object]) -> Callable[[], object]:
    def receive() -> object:
        while (message := try_receive()) is None:
            pass
        return message

    return receive


@contextlib.contextmanager
def _pinned(nth: int) -> Iterator[None]:
    """This thread alone, so that a transport's own threads can still run anywhere."""
    allowed = sorted(os.sched_getaffinity(0), reverse=True)
    # Neighbouring numbers are often the two threads of one core.
    os.sched_setaffinity(0, [allowed[nth * 2 if len(allowed) > 2 else nth]])
    yield
    os.sched_setaffinity(0, allowed)


def _read(side: Side, sizes: list[int], rounds: int, queue: Any, line: Connection) -> None:
    for size in sizes:
        for receive in side(size, queue):
            line.send(None)
            with _pinned(1):
                for _ in range(rounds):
                    message = receive()
                    end = time.perf_counter_ns()
                    del message
                    line.send(end)
            line.recv()


def _write(
    side: Side, sizes: list[int], rounds: int, queue: Any, line: Connection, results: Connection
) -> None:
    for size in sizes:
        line.recv()
        times = []
        for send in side(size, queue):
            with _pinned(0):
                for _ in range(rounds):
                    pause_end = time.perf_counter_ns() + 50_000
                    while (start := time.perf_counter_ns()) < pause_end:
                        pass
                    send()
                    # Asleep, not spinning: a transport's own threads may need this processor.
                    times.append((line.recv() - start) / 1000)
            line.send(None)
        results.send(times)


def measure(writer: Side, reader: Side, sizes: list[int], rounds: int) -> list[list[float]]:
    """Each hand-off's time in µs, for each size."""
    context = multiprocessing.get_context("spawn")
    warm_up = rounds // 5
    queue = context.Queue()
    writer_end, reader_end = context.Pipe()
    results, results_end = context.Pipe()
    common = (sizes, warm_up + rounds, queue)
    processes = [
        context.Process(target=_read, args=(reader, *common, reader_end)),
        context.Process(target=_write, args=(writer, *common, writer_end, results_end)),
    ]
    for process in processes:
        process.start()
    try:
        times = []
        for _ in sizes:
            if not results.poll(60):
                raise TimeoutError(f"{writer.__name__} gave no result")
            times.append(results.recv()[warm_up:])
        return times
    finally:
        for process in processes:
            process.join(5)
            process.kill()
