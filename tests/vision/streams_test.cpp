// Vision on streams and in graphs. Each result is compared with the host's.

#include <random>

#include "memory/graph.hpp"
#include "support/kernels.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"
#include "tensorbus/vision.hpp"

namespace tensorbus::testing {
namespace {

using namespace vision;
using namespace std::chrono_literals;
using Vision = GpuTest;

Tensor random_frame(const Dims& shape, unsigned seed) {
  Tensor frame = allocate(shape, dtypes::uint8);
  std::generate_n(static_cast<std::uint8_t*>(frame.mutable_data()), frame.size(),
                  std::mt19937(seed));
  return frame;
}

Tensor uploaded(const Tensor& tensor, const Stream& stream) {
  Tensor there = allocate(tensor.shape(), tensor.dtype(), gpu, stream);
  copy(there, tensor, stream);
  return there;
}

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const auto* first = static_cast<const T*>(tensor.data());
  return {first, first + tensor.size()};
}

/// A whole pipeline, whose "model" is a copy: it gives its input's pixels as predictions. They are
/// not blended, so the host and a GPU get the same numbers.
struct Pipeline {
  struct Result {
    Detections found{allocate({20, 4}, dtypes::float32), allocate({20}, dtypes::float32),
                     allocate({20}, dtypes::int64), allocate({1}, dtypes::int64)};
    Tensor scores = allocate({3}, dtypes::float32);
    Tensor labels = allocate({3}, dtypes::int64);
  };

  Pipeline(Device device, const Stream& on)
      : stream(on),
        input(allocate({3, 8, 16}, dtypes::float32, device, on)),
        output(allocate({6, 64}, dtypes::float32, device, on)) {}

  void run(const Result& result, const Tensor& frame, bool with_model = true) {
    const Geometry geometry =
        preprocess(input, frame, {.fit = Fit::letterbox, .filter = Filter::nearest}, stream);
    if (with_model) copy(output, input.reshape({6, 64}), stream);
    detector.run(result.found, output, geometry, stream);
    top_k(result.scores, result.labels, output.reshape({-1}), false, stream);
  }

  Stream stream;
  Tensor input;
  Tensor output;
  Detector detector{{.iou = 0.6F}};
};

void expect_as_on_host(const Pipeline::Result& got, const Tensor& frame) {
  const Pipeline::Result wanted;
  Pipeline({}, {}).run(wanted, frame);
  EXPECT_EQ(values_of<float>(got.scores), values_of<float>(wanted.scores));
  EXPECT_EQ(values_of<std::int64_t>(got.labels), values_of<std::int64_t>(wanted.labels));
  const std::int64_t count = values_of<std::int64_t>(wanted.found.count)[0];
  ASSERT_GT(count, 3);
  ASSERT_EQ(values_of<std::int64_t>(got.found.count)[0], count);
  for (std::int64_t index = 0; index < count; ++index) {
    EXPECT_EQ(values_of<float>(got.found.scores)[index],
              values_of<float>(wanted.found.scores)[index]);
    EXPECT_NEAR(values_of<float>(got.found.boxes)[4 * index],
                values_of<float>(wanted.found.boxes)[4 * index], 1e-3);
  }
}

TEST_F(Vision, OneCaptureServesFramesAndResultsAtAnyAddress) {
  const Stream stream = Stream::create(gpu);
  Pipeline pipeline(gpu, stream);
  const Pipeline::Result unused;
  *static_cast<std::int64_t*>(unused.found.count.mutable_data()) = -1;
  const Tensor first = uploaded(random_frame({20, 40, 3}, 0), stream);
  detail::Graph graph(stream, [&] { pipeline.run(unused, first); });

  // All are queued before any is read. Their sizes differ, and so do the kernels' grids.
  const std::vector<Tensor> frames{random_frame({20, 40, 3}, 1), random_frame({300, 700, 4}, 2),
                                   random_frame({9, 17}, 3), random_frame({20, 40, 3}, 4)};
  const std::vector<Pipeline::Result> results(frames.size());
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const Tensor frame = uploaded(frames[index], stream);
    graph.launch([&] { pipeline.run(results[index], frame, false); });
  }
  stream.synchronize();
  for (std::size_t index = 0; index < frames.size(); ++index) {
    expect_as_on_host(results[index], frames[index]);
  }
  EXPECT_EQ(values_of<std::int64_t>(unused.found.count)[0], -1);
}

TEST_F(Vision, AFailedCaptureOrLaunchLeavesTheStreamUsable) {
  const Stream stream = Stream::create(gpu);
  Pipeline pipeline(gpu, stream);
  const Pipeline::Result result;
  const Tensor on_host = random_frame({20, 40, 3}, 5);
  const Tensor frame = uploaded(on_host, stream);
  EXPECT_THROW(detail::Graph(stream, [&] { pipeline.run(result, on_host); }), ArgumentError);
  EXPECT_THROW(detail::Graph(Stream().on(gpu), [] {}), ArgumentError);
  EXPECT_FALSE(stream.is_capturing());

  detail::Graph graph(stream, [&] { pipeline.run(result, frame); });
  const auto too_few = [&] { preprocess(pipeline.input, frame, {}, stream); };
  const auto another = [&] {
    top_k(result.scores, result.labels, pipeline.output.select(0, 0), true, stream);
  };
  EXPECT_THROW(graph.launch(too_few), ArgumentError);
  EXPECT_THROW(graph.launch(another), ArgumentError);
  graph.launch([&] { pipeline.run(result, frame, false); });
  stream.synchronize();
  expect_as_on_host(result, on_host);
}

TEST_F(Vision, TheApplicationsOwnCaptureSurvives) {
  const Stream stream = Stream::create(gpu);
  Pipeline pipeline(gpu, stream);
  const Pipeline::Result result;
  const Tensor frame = uploaded(random_frame({20, 40, 3}, 6), stream);
  begin_capture(stream);
  pipeline.run(result, frame);
  EXPECT_TRUE(end_capture(stream));
  stream.synchronize();
}

TEST_F(Vision, WaitsForTheFramesWriterWithoutHoldingUpTheCaller) {
  const Stream writer = Stream::create(gpu);
  Pipeline pipeline(gpu, Stream::create(gpu));
  const Pipeline::Result result;
  const Tensor words = allocate({20, 40}, dtypes::uint32, gpu, writer);
  const auto as_rgba = [](const Tensor& tensor) {
    return tensor.reinterpret(dtypes::uint8).reshape({20, 40, 4});
  };
  // The first use of a kernel, and of host memory, may wait for the whole GPU.
  launch_fill(words, 1, writer);
  pipeline.run(result, as_rgba(words));
  pipeline.stream.synchronize();

  launch_fill(words, 7, writer, 300ms);
  pipeline.run(result, as_rgba(words));
  EXPECT_TRUE(is_busy(pipeline.stream));
  pipeline.stream.synchronize();
  const Tensor wanted = allocate({20, 40}, dtypes::uint32);
  fill_frame(wanted, 7);
  expect_as_on_host(result, as_rgba(wanted));
}

TEST_F(Vision, WithNoStreamResultsOnTheHostHaveArrivedOnReturn) {
  const Tensor frame = random_frame({20, 40, 3}, 8);
  const Tensor there = uploaded(frame, {});
  const Pipeline::Result result;
  Pipeline pipeline(gpu, {});
  const Tensor other = allocate({4}, dtypes::uint32, gpu);
  launch_fill(other, 0, {}, 50ms);
  pipeline.run(result, there);
  expect_as_on_host(result, frame);
}

TEST_F(Vision, AForeignFrameIsKeptUntilItsGraphHasRun) {
  const Stream stream = Stream::create(gpu);
  const Tensor memory = uploaded(random_frame({20, 40, 3}, 9), stream);
  const Tensor input = allocate({3, 8, 8}, dtypes::float32, gpu, stream);
  const Tensor other = allocate({4}, dtypes::uint32, gpu, stream);
  detail::Graph graph(stream, [&] { preprocess(input, memory, {}, stream); });
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  launch_fill(other, 0, stream, 300ms);
  {
    const Tensor frame(memory, keep_alive(std::move(owner)));
    graph.launch([&] { preprocess(input, frame, {}, stream); });
  }
  EXPECT_TRUE(!watched.expired() || !is_busy(stream));
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
}

}  // namespace
}  // namespace tensorbus::testing
