"""Options, plans, graphs and bindings, in all that does not depend on a GPU's timing."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnxruntime
import pytest
from onnx import TensorProto, helper

from .harness import (
    GRAPHS,
    LIBRARY,
    NAME,
    Session,
    anywhere,
    assert_agrees,
    assert_close,
    devices,
    on_cpu,
    on_device,
    run_options,
    stats_of,
)
from .models import Builder, noise, perceptron, residual_block

pytestmark = anywhere


@pytest.mark.parametrize("middle", ["Relu", "QuickGelu"])
def test_each_replay_answers_for_the_buffers_bound_to_it(middle):
    model = residual_block(middle)
    session = Session(model, split=middle == "QuickGelu", **GRAPHS)
    images = [noise(1, 8, 6, 6, seed=seed) for seed in range(6)]
    pairs = [(on_device(image), on_device(image * numpy.nan)) for image in images]
    for x, y in pairs:
        session.run_with_iobinding(session.bind({"x": x}, {"y": y}))
    for image, (_, y) in zip(images, pairs, strict=True):
        assert_close(y.numpy(), on_cpu(model, {"x": image})[0])
    parts = 1 if middle == "Relu" else 2
    stats = session.stats
    assert (stats.runs, stats.captures, stats.replays) == (6, parts, 6 * parts)
    assert stats.bytes_copied == (parts - 1) * 6 * 2 * images[0].nbytes


def test_an_unsupported_node_in_a_residual_block_leaves_the_gpu_alone():
    session = Session(residual_block("QuickGelu"), split=True)
    assert session.nodes_left == ["QuickGelu 'middle': the operator is not supported"]
    assert session.stats.nodes_claimed == 6


def test_a_shape_that_changes_and_changes_back_is_captured_once_each():
    model = residual_block()
    session = Session(model, **GRAPHS)
    for seed, shape in enumerate([(1, 8, 6, 6), (3, 8, 5, 9), (1, 8, 6, 6), (3, 8, 5, 9)]):
        assert_agrees(session, model, {"x": noise(*shape, seed=seed)})
    assert (session.stats.plans, session.stats.captures, session.stats.replays) == (2, 2, 4)


def test_the_plan_used_longest_ago_makes_room():
    model = perceptron()
    session = Session(model, max_cached_plans=2, **GRAPHS)
    for batch, plans in [(1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)]:
        assert_agrees(session, model, {"x": noise(batch, 16, seed=plans)})
        assert session.stats.plans == plans


def test_graphs_are_off_unless_asked_for_and_then_follow_two_warm_up_runs():
    model = perceptron()
    plain, graphed = Session(model), Session(model, enable_cuda_graph=1)
    for seed, replays in enumerate([0, 0, 1, 2]):
        for session in (plain, graphed):
            assert_agrees(session, model, {"x": noise(1, 16, seed=seed)})
        assert (plain.stats.replays, graphed.stats.replays) == (0, replays)


def test_a_graph_id_of_minus_one_skips_the_graph_for_that_run():
    model = perceptron()
    session = Session(model, **GRAPHS)
    for seed, (graph_id, replays) in enumerate([(-1, 0), (0, 1), (-1, 1), (7, 2)]):
        feeds = {"x": noise(1, 16, seed=seed)}
        [y] = session.run(None, feeds, run_options(gpu_graph_id=graph_id))
        assert_close(y, on_cpu(model, feeds)[0])
        assert session.stats.replays == replays


@pytest.mark.parametrize("options", [{}, {"enable_cuda_graph": 1}, GRAPHS])
def test_state_that_is_both_input_and_output_advances_once_a_run(options):
    b = Builder()
    state = b.input(300, 300, name="state")
    # Each result reads elements that others overwrite, and `before` reads them after that.
    after = b.Add(b.Transpose(state), b.values(300), name="after")
    model = b.model(after, b.Neg(state, name="before"))
    session = Session(model, **options)
    expected = b.feeds["state"]
    shared, before = on_device(expected), on_device(expected)
    binding = session.bind({"state": shared}, {"after": shared, "before": before})
    for _ in range(4):
        session.run_with_iobinding(binding)
        expected, negated = on_cpu(model, {"state": expected})
        assert_close(shared.numpy(), expected)
        assert_close(before.numpy(), negated)


def test_outputs_may_be_constants_inputs_or_repeats():
    b = Builder()
    x = b.input(2, 3)
    y = b.Relu(x)
    constant = b.constant(b.values(4), "constant")
    model = b.model(y, b.Identity(y), b.Identity(x), x, constant, b.Neg(constant))
    session = Session(model, **GRAPHS)
    for seed in range(3):
        assert_agrees(session, model, {x: noise(2, 3, seed=seed)})


def test_an_initializer_can_be_overridden_for_one_run():
    b = Builder()
    filters = b.input(4, 2, 3, 3, name="filters")
    b.constant(b.feeds.pop(filters), filters)
    model = b.model(b.Conv(b.input(1, 2, 5, 5), filters))
    session = Session(model, **GRAPHS)
    for extra in [{}, {filters: noise(4, 2, 3, 3)}, {}]:
        assert_agrees(session, model, b.feeds | extra)


def test_a_shape_that_passes_another_provider_is_followed_when_it_changes():
    b = Builder()
    x, like = b.input(12, name="x"), b.input(3, 4, name="like")
    model = b.model(b.Reshape(b.QuickGelu(b.Relu(x)), b.Shape(like)))
    session = Session(model, split=True, **GRAPHS)
    for shape in [(3, 4), (6, 2), (3, 4)]:
        assert_agrees(session, model, {"x": noise(12), "like": noise(*shape)})


def test_a_branch_on_the_cpu_reads_values_from_the_gpu():
    b = Builder()
    x = b.Relu(b.input(5))

    def branch(operator):
        result = helper.make_tensor_value_info(operator, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(operator, [x], [operator])], "", [], [result])

    choice = b.input(values=numpy.array(True), name="choice")
    branches = {"then_branch": branch("Neg"), "else_branch": branch("Exp")}
    branches["then_branch"].name = branches["else_branch"].name = "branch"
    model = b.model(b.Add(b.If(choice, **branches), x))
    session = Session(model, split=True, **GRAPHS)
    assert session.stats.nodes_claimed == 2
    for value in (True, False):
        assert_agrees(session, model, b.feeds | {choice: numpy.array(value)})


def test_a_raw_pointer_bound_from_python_gives_the_right_answer():
    model = perceptron()
    session = Session(model, **GRAPHS)
    for seed in range(3):
        rows = noise(2, 16, seed=seed)
        x, y = on_device(rows), on_device(rows * numpy.nan)
        binding = session.io_binding()
        binding.bind_input("x", "cuda", 0, numpy.float32, rows.shape, x.data_ptr())
        binding.bind_output("y", "cuda", 0, numpy.float32, rows.shape, y.data_ptr())
        session.run_with_iobinding(binding)
        assert_close(y.numpy(), on_cpu(model, {"x": rows})[0])


def test_threads_that_share_a_session_get_their_own_answers():
    model = residual_block()
    session = Session(model, max_cached_plans=2, **GRAPHS)
    feeds = [{"x": noise(1 + seed % 3, 8, 6, 6, seed=seed)} for seed in range(60)]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda feed: session.run(None, feed), feeds))
    for feed, [answer] in zip(feeds, answers, strict=True):
        assert_close(answer, on_cpu(model, feed)[0])


def test_a_session_runs_on_a_second_device():
    if len(devices()) < 2:
        pytest.skip("needs a second GPU")
    model = residual_block()
    session = Session(model, device=1, **GRAPHS)
    image = noise(1, 8, 6, 6)
    for source in (1, 0):
        y = on_device(image, 1)
        session.run_with_iobinding(session.bind({"x": on_device(image, source)}, {"y": y}))
        assert_close(y.numpy(), on_cpu(model, {"x": image})[0])


def test_it_can_be_named_in_the_list_of_providers():
    model = perceptron()
    options = {"device_id": 0, "enable_cuda_graph": True, "use_tf32": False, "stats_id": "listed"}
    session = onnxruntime.InferenceSession(model, providers=[(NAME, options)])
    assert_agrees(session, model, {"x": noise(1, 16)})
    assert stats_of("listed").runs == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"enable_graphs": 1}, "no option 'enable_graphs'; the options are .*enable_cuda_graph"),
        ({"precision": "half"}, "precision takes one of fp32, fp16, bf16, not 'half'"),
        ({"use_tf32": "yes"}, "use_tf32 takes one of 0, 1"),
        ({"user_compute_stream": "0x10"}, "user_compute_stream takes a decimal number"),
        ({"max_cached_plans": 0}, "max_cached_plans takes a decimal number from 1"),
        ({"device_id": 63}, "device_id is 63, but the session was given GPU 0"),
    ],
)
def test_a_wrong_option_is_refused_by_name(options, message):
    with pytest.raises(Exception, match=message):
        Session(perceptron(), **options)


def test_two_live_sessions_cannot_share_a_stats_id():
    first = Session(perceptron(), stats_id="taken")
    with pytest.raises(Exception, match="another session has the stats_id 'taken'"):
        Session(perceptron(), stats_id="taken")
    assert first.stats.nodes_claimed == 4


def test_a_stats_id_ends_with_its_session():
    session = Session(perceptron(), stats_id="brief")
    assert stats_of("brief").nodes_claimed == 4
    del session
    assert stats_of("brief") is None


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 5, 6, 6), r"Conv 'conv0': the input \[1, 5, 6, 6\] does not fit the filters \[8, 8,"),
        ((1, 8, 0, 6), r"Conv 'conv0': the kernel \[3, 3\] is larger than the padded input"),
        ((0, 8, 2**40, 6), "has more than 2147483647 elements"),
    ],
)
def test_a_wrong_shape_is_named_and_the_session_goes_on(shape, message):
    model = residual_block()
    session = Session(model, **GRAPHS)
    with pytest.raises(Exception, match=message):
        session.run(None, {"x": numpy.zeros(shape, numpy.float32)})
    assert_agrees(session, model, {"x": noise(1, 8, 6, 6)})


def steps_of(model, feeds, capfd, **options):
    Session(model, log=True, **options).run(None, feeds)
    log = capfd.readouterr().err
    return re.findall(r"^  (\S+) \w+\[", log, re.MULTILINE), re.search(r"arena of (.+):", log)[1]


def test_bias_residual_and_activation_join_their_convolution(capfd):
    steps, arena = steps_of(residual_block(), {"x": noise(1, 8, 8, 8)}, capfd, precision="fp16")
    fused = "Convolution+bias+relu"
    # The last ReLU rides on the copy into the caller's layout.
    assert steps == ["Copy", fused, fused, "Convolution+bias+residual", "Elementwise+relu"]
    assert arena == "3.0 KiB"  # four tensors of 1 KiB, of which three are alive at once


def test_batch_normalization_and_preprocessing_add_no_steps(capfd):
    b = Builder()
    x = b.Div(b.Sub(b.input(1, 3, 8, 8), b.values(3, 1, 1)), b.values(3, 1, 1))
    statistics = [abs(b.values(4)) for _ in range(4)]
    y = b.Relu(b.BatchNormalization(b.Conv(x, b.values(4, 3, 3, 3)), *statistics))
    steps, _ = steps_of(b.model(b.GlobalAveragePool(y)), b.feeds, capfd)
    assert steps == ["Elementwise+subtract+divide", "Convolution+bias", "Reduce:mean(relu)"]


@pytest.mark.parametrize(
    "ending", ["", "del session; ort.unregister_execution_provider_library('p')"]
)
def test_a_process_ends_cleanly_with_or_without_unregistering(ending):
    script = f"""
import sys, numpy, onnxruntime as ort
ort.register_execution_provider_library("p", sys.argv[1])
session = ort.InferenceSession(sys.stdin.buffer.read(), providers=[("{NAME}", {GRAPHS})])
assert session.get_providers()[0] == "{NAME}"
session.run(None, {{"x": numpy.ones((1, 8, 6, 6), numpy.float32)}})
{ending}
"""
    command = [sys.executable, "-c", script, str(LIBRARY)]
    subprocess.run(command, input=residual_block(), timeout=60, check=True)
