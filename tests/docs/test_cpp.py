"""Builds the manual's C++ snippets into a program, by the manual's own lines of CMake."""

from pathlib import Path

import pytest
import tensorbus as tb
from serve.tools import PROGRAMS, await_message, await_subscriber, call, finish, started

from docs.pages import pages_with, snippets
from docs.stand_ins import FRAME

PREFIX = Path(tb._core.__file__).parent
RUNTIME = PROGRAMS.parent / "onnxruntime"
HEADERS = """
#include <cassert>
#include <cstring>
#include <tensorbus/publisher.hpp>
#include <tensorbus/subscriber.hpp>
#include <tensorbus/typed_view.hpp>
using namespace std::chrono_literals;
"""
# What each page leaves to its reader: before its snippet, and after it.
AROUND = {
    "bus.md": (
        """auto capture_into = [](void* pixels) { std::memset(pixels, 7, 1080 * 1920 * 3); };
        int seen = 0;
        auto look_at = [&](tensorbus::Tensor t) { seen = *static_cast<const char*>(t.data()); };""",
        "assert(seen == 7);",
    ),
    "onnxruntime.md": (
        """auto received = std::make_shared<tensor_msgs::msg::ExperimentalTensor>();
        *received = {.dtype_code = 1, .dtype_bits = 8, .dtype_lanes = 1, .shape = {1}, .data = {7}};
        """,
        """assert(input.value().GetTensorRawData() == received->data.data());
        assert(output.value().GetTensorRawData() == result->data.data());""",
    ),
    "pipelines.md": ("", ""),
    "vision.md": (
        """const auto device = tensorbus::Device::cpu();
        const auto stream = tensorbus::Stream::create(device);
        const auto frame = tensorbus::allocate({72, 64}, tensorbus::dtypes::uint8);
        const auto output = tensorbus::allocate({1, 84, 8400}, tensorbus::dtypes::float32);
        std::memset(output.mutable_data(), 0, output.nbytes());
        static_cast<float*>(output.mutable_data())[4 * 8400] = 1;""",
        "assert(boxes.shape()[0] == 1);",
    ),
}
MESSAGE = """
#include <tensorbus/ort.hpp>
namespace tensor_msgs::msg {
struct ExperimentalTensor {
  std::uint8_t dtype_code, dtype_bits;
  std::uint16_t dtype_lanes;
  std::vector<std::int64_t> shape, strides;
  std::uint64_t byte_offset;
  std::vector<std::uint8_t> data;
};
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Runs the snippet of the page that it is given."""
    if not RUNTIME.exists():
        pytest.skip("needs ONNX Runtime's headers, which `./dev build` finds")
    includes, main = [HEADERS, MESSAGE], []
    for page, (before, after) in AROUND.items():
        lines = "".join(snippets(page, "cpp")).splitlines()
        includes += [line for line in lines if line.startswith("#include")]
        body = "\n".join(line for line in lines if not line.startswith("#include"))
        main.append(f'if (argv[1] == std::string("{page}")) {{\n{before}\n{body}\n{after}\n}}')
    folder = tmp_path_factory.mktemp("snippets")
    (folder / "app.cpp").write_text(
        "\n".join([*includes, "int main(int, char** argv) {", *main, "}"])
    )
    project = (
        "cmake_minimum_required(VERSION 3.25)\nproject(app CXX)\nadd_executable(app app.cpp)\n"
    )
    (folder / "CMakeLists.txt").write_text(project + "".join(snippets("cpp.md", "cmake")))
    call("cmake", "-S", folder, "-B", folder, f"-DCMAKE_PREFIX_PATH={PREFIX};{RUNTIME}")
    call("cmake", "--build", folder)
    return folder / "app"


@pytest.fixture(autouse=True)
def runtime_on_the_path(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(RUNTIME / "lib"), prepend=":")


def test_no_page_is_left_out():
    assert set(pages_with("cpp")) == {*AROUND, "views.md"}
    assert pages_with("cmake") == ["cpp.md"]


@pytest.mark.parametrize("page", [page for page, (_, after) in AROUND.items() if after])
def test_the_snippet_runs(program, page):
    with started(page, program=program) as process:
        assert finish(process) == ("", "")


@pytest.mark.usefixtures("folder")
def test_the_server_answers(program):
    camera, boxes = tb.Publisher("camera"), tb.Subscriber("boxes", device="cpu")
    with started("pipelines.md", program=program) as process:
        await_subscriber(camera, process)
        camera.send(FRAME)
        assert await_message(boxes, process)["boxes"].shape == (0, 4)


@pytest.mark.gpu
def test_the_kernel_writes_into_a_message(tmp_path):
    kernel, launch = "".join(snippets("views.md", "cpp")).split("\n\n")
    (tmp_path / "kernel.cu").write_text(f"""{HEADERS}{kernel}
    int main() {{
      const int rows = 4, columns = 8;
      tensorbus::Publisher publisher("bright", {{.device = tensorbus::Device::cuda()}});
      auto loan = publisher.loan({{rows, columns}}, tensorbus::dtypes::uint8);
      {launch}
      loan.publish();
    }}""")
    flags = (
        f"-std=c++20 -arch=native -I{PREFIX}/include -L{PREFIX}/lib -Xlinker=-rpath={PREFIX}/lib"
    )
    call("nvcc", *flags.split(), tmp_path / "kernel.cu", "-ltensorbus", "-o", tmp_path / "app")
    with tb.Subscriber("bright", device="cpu") as bright, started(program=tmp_path / "app") as app:
        assert min(bytes(await_message(bright, app).tensor)) >= 0x80
