// What the tests in Python cannot see: each set of inner loops, stray accesses, and allocations.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <random>

#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"
#include "vision/preprocess.hpp"
#include "vision/sampling.hpp"

namespace {
std::atomic<int> allocations{0};
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace tensorbus::vision {
namespace {

/// Memory between two pages that cannot be touched.
class Fenced {
 public:
  Fenced() { mprotect(start_ + fence, room, PROT_READ | PROT_WRITE); }
  ~Fenced() { munmap(start_, room + 2 * fence); }

  Tensor tensor(const Dims& shape, DType dtype, bool at_end) const {
    const std::size_t gap = at_end ? room - byte_count(shape, dtype) : 0;
    return Tensor(TensorView(start_ + fence + gap, shape, dtype));
  }

 private:
  static constexpr std::size_t fence = 1 << 16;
  static constexpr std::size_t room = 1 << 20;
  char* start_ = static_cast<char*>(
      mmap(nullptr, room + 2 * fence, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

float value_at(const Tensor& tensor, std::int64_t index) {
  const auto as = [&]<class T>(T) { return static_cast<const T*>(tensor.data())[index]; };
  if (tensor.dtype() == dtypes::uint8) return as(std::uint8_t{});
  if (tensor.dtype() == dtypes::float16) return widen(as(Float16{}));
  return tensor.dtype() == dtypes::bfloat16 ? widen(as(BFloat16{})) : as(0.0F);
}

TEST(RowKernels, AgreeAndStayInsideTheirTensors) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const Fenced frames, fastest, portable;
  for (int round = 0; round < 800; ++round) {
    SCOPED_TRACE(round);
    const Size size{2 + 2 * below(round % 8 == 0 ? 300 : 50), 2 + 2 * below(12)};
    PreprocessOptions options{.format = static_cast<PixelFormat>(below(8)),
                              .yuv = static_cast<YuvMatrix>(below(4)),
                              .fit = static_cast<Fit>(below(3)),
                              .filter = static_cast<Filter>(below(3)),
                              .to_bgr = below(2) == 0,
                              .layout = static_cast<Layout>(below(2))};
    if (below(2) == 0) {
      const Size corner{below(size.width), below(size.height)};
      options.crop = {corner.width, corner.height, 1 + below(size.width - corner.width),
                      1 + below(size.height - corner.height)};
    }
    constexpr std::array channels_of{3, 3, 4, 4, 1, 1, 2, 2};
    const Dims frame_shape{options.format == PixelFormat::nv12 ? size.height * 3 / 2 : size.height,
                           size.width, channels_of.at(static_cast<int>(*options.format))};
    const Tensor frame = frames.tensor(frame_shape, dtypes::uint8, below(2) == 0);
    std::generate_n(static_cast<std::uint8_t*>(frame.mutable_data()), frame.size(),
                    std::ref(random));

    const int kind = below(4);
    const DType dtype =
        std::array{dtypes::float32, dtypes::float16, dtypes::bfloat16, dtypes::uint8}.at(kind);
    const float tolerance = std::array{1e-3F, 0.125F, 1.0F, 1.0F}.at(kind);
    const int channels = below(4) == 0 ? 1 : 3;
    const Dims shape{channels, 1 + below(20), 1 + below(70)};
    const Dims laid_out =
        options.layout == Layout::nchw ? shape : Dims{shape[1], shape[2], shape[0]};
    const Tensor one = fastest.tensor(laid_out, dtype, below(2) == 0);
    const Tensor other = portable.tensor(laid_out, dtype, below(2) == 0);
    preprocess(one, frame, options);
    preprocess_with(portable_row_kernels(), other, frame, options, {});
    for (std::int64_t i = 0; i < one.size(); ++i) {
      ASSERT_NEAR(value_at(one, i), value_at(other, i), tolerance);
    }
  }
}

TEST(Windows, HavePositiveWeightsThatSumToOneUpToTheLargestSizes) {
  for (const int from : {1, 2, 7, 1080, 32767, 32768}) {
    for (const int to : {1, 3, 224, 32768, 1 << 24}) {
      for (const auto filter : {TENSORBUS_ANTIALIAS, TENSORBUS_BILINEAR, TENSORBUS_NEAREST}) {
        for (const int position : {0, to / 3, to - 1}) {
          SCOPED_TRACE(testing::Message() << from << " to " << to << " at " << position);
          const Window window = window_at({0, from, 0, to, to}, filter, position);
          ASSERT_TRUE(window.first >= 0 && window.count > 0 && window.end() <= from);
          double sum = 0;
          for (int tap = 0; tap < window.count; ++tap) {
            sum += window.weight(tap) > 0 ? window.weight(tap) : 100;
          }
          ASSERT_NEAR(sum, 1, 1e-6);
        }
      }
    }
  }
}

Tensor zeros(const Dims& shape, DType dtype) {
  Tensor tensor = allocate(shape, dtype);
  std::memset(tensor.mutable_data(), 0, tensor.nbytes());
  return tensor;
}

TEST(SteadyState, AllocatesNothingForCamerasOfTwoSizesOrABusierScene) {
  const Tensor large = zeros({720, 640}, dtypes::uint8);
  const Tensor small = zeros({100, 50, 3}, dtypes::uint8);
  const Tensor input = zeros({2, 3, 128, 128}, dtypes::float16);
  const Tensor output = zeros({1, 6, 336}, dtypes::float32);
  const Tensor mask = zeros({100, 50}, dtypes::uint8);
  const Detections found{zeros({6, 4}, dtypes::float32), zeros({6}, dtypes::float32),
                         zeros({6}, dtypes::int64), zeros({1}, dtypes::int64)};
  Detector detector;
  const auto run_all = [&] {
    preprocess(input.select(0, 0), large, {.format = PixelFormat::nv12, .threads = 2});
    const Geometry geometry = preprocess(input.select(0, 1), small, {.fit = Fit::letterbox});
    top_k(found.scores, found.labels, output.select(1, 0));
    argmax(mask, output.reshape({6, 16, 21}), {.geometry = geometry});
    detector.run(found, output, geometry);
  };
  run_all();
  std::fill_n(static_cast<float*>(output.mutable_data()), output.size(), 0.9F);
  const int before = allocations;
  run_all();
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(*static_cast<const std::int64_t*>(found.count.data()), 1);
}

TEST(Results, MustFitWhatIsWrittenIntoThem) {
  const Tensor logits = zeros({2, 10}, dtypes::float32);
  const Tensor scores = zeros({2, 3}, dtypes::float32);
  const Tensor labels = zeros({2, 3}, dtypes::int64);
  EXPECT_THROW(top_k(scores.select(0, 0), labels, logits), ArgumentError);
  EXPECT_THROW(top_k(scores, labels.slice(1, 0, 2), logits), ArgumentError);
  EXPECT_THROW(top_k(scores, scores, logits), ArgumentError);
  EXPECT_THROW(top_k(scores, labels, logits.slice(1, 0, 2)), ArgumentError);
  EXPECT_THROW(top_k(logits.slice(1, 0, 3), labels, logits), ArgumentError);

  const Geometry geometry{{8, 8}, {8, 8}, {0, 0, 8, 8}, {0, 0, 8, 8}};
  const Tensor output = zeros({6, 20}, dtypes::float32);
  const Detections good{zeros({3, 4}, dtypes::float32), scores.select(0, 0), labels.select(0, 0),
                        zeros({}, dtypes::int64)};
  Detector detector;
  detector.run(good, output, geometry);
  EXPECT_THROW(detector.run(good, output, {}), ArgumentError);
  for (Tensor Detections::* part :
       {&Detections::boxes, &Detections::scores, &Detections::labels, &Detections::count}) {
    Detections bad = good;
    bad.*part = zeros({2}, (good.*part).dtype());
    EXPECT_THROW(detector.run(bad, output, geometry), ArgumentError);
  }
}

}  // namespace
}  // namespace tensorbus::vision
