// Tuning, the cache and graphs, on the stand-in for CUDA.
#include <fstream>
#include <random>
#include <set>

#include "cuda/capture.hpp"
#include "cuda/questions.hpp"
#include "cuda/task.hpp"
#include "fake_cuda.hpp"
#include "gpu_fixture.hpp"
#include "planner/recipe.hpp"
#include "plans.hpp"

namespace tensorbus::provider::cuda {
namespace {

/// Two convolutions side by side, between a copy from the caller and a sum for the caller.
Sample branches(std::int64_t batch = 1) {
  Sample sample;
  const Dims shape{batch, 8, 3, 4};
  Step first{.inputs = {sample.tensor(DType::float16, shape, {}, Place::input)},
             .output = sample.image(DType::float16, shape)};
  add_input(first.epilogue, first, 0);
  Step left = convolution(sample, first.output, {.count = 8, .size = 3});
  Step right = convolution(sample, first.output, {.count = 8, .size = 3});
  left.after = right.after = {0};
  Step last{.inputs = {left.output, right.output},
            .output = sample.tensor(DType::float16, shape, {}, Place::output),
            .after = {1, 2}};
  Expression& terms = last.epilogue;
  add(terms, Op::subtract, DType::float32, {add_input(terms, last, 0), add_input(terms, last, 1)});
  sample.plan.steps = {first, left, right, last};
  for (std::size_t i = 0; i < sample.contents.size(); ++i) {
    sample.plan.buffers[i].recipe = Recipe::of(std::make_shared<const Constant>(Constant{
        Constant::fresh_id(), DType::uint8, {std::ssize(sample.contents[i])}, sample.contents[i]}));
  }
  return sample;
}

class Programs : public testing::Test {
 protected:
  Programs() {
    fake::libraries = fake::Libraries::absent;
    fake::early_launches = fake::EarlyLaunches::right;
    fake::has_lost_gpu = false;
    fake::refused_kernel = nullptr;
    fake::major_capability = 10;
    options_.cache_dir = cache_.path();
  }
  ~Programs() override { fake::major_capability = 9; }

  void start_afresh() {
    std::string problem;
    device_ = std::move(find_devices(problem).at(0));
  }

  /// Runs it in each way, with another input at another address each time.
  std::vector<StepTime> load_and_check(Sample sample = branches()) {
    if (!device_) start_afresh();
    log_.clear();
    const Log log{[&](const std::string& line) { log_ += line + '\n'; },
                  [&](const std::string& line) { log_ += "warning: " + line + '\n'; }};
    const auto program = device_->load(sample.plan, options_, log);
    const auto instance = program->instantiate();
    std::vector<Bytes> inputs(4);
    for (int way = 0; way < 4; ++way) {
      sample.set(sample.plan.steps[0].inputs[0], way, 5);
      inputs[way] = sample.contents[0];
      Bytes output(sample.contents.back().size());
      const void* from = inputs[way].data();
      void* to = output.data();
      const Addresses addresses{{&from, 1}, {&to, 1}};
      if (way == 0) instance->launch(nullptr, addresses);
      if (way == 1 || way == 2) instance->replay(nullptr, addresses);
      if (way == 3) {
        const CapturedGraph graph =
            capture([&](cudaStream_t stream) { instance->launch_into_capture(stream, addresses); });
        cudaGraphLaunch(graph.executable.get(), nullptr);
      }
      // A library rounds before the epilogue too, and the answer is a difference of larger values.
      EXPECT_EQ(difference(output, sample.expected().back(), DType::float16, 2e-2), "") << way;
    }
    return program->step_times();
  }

  std::string chosen(const Sample& sample = branches()) {
    options_.profile = true;
    const std::string text = load_and_check(sample).at(1).description;
    return text.substr(text.rfind(": ") + 2);
  }
  bool logged(const char* text) const { return log_.find(text) != std::string::npos; }
  /// Keeps the compiled kernels, which are slow to make, and drops what tuning has settled.
  void forget_choices() {
    start_afresh();
    for (const auto& entry : std::filesystem::directory_iterator(cache_.path() + "/kernels")) {
      std::string first_line;
      std::getline(std::ifstream(entry.path()), first_line);
      if (first_line.find("processors") != std::string::npos) std::filesystem::remove(entry);
    }
  }

  TemporaryFolder cache_;
  Options options_;
  std::string log_;
  std::unique_ptr<Device> device_;
};

TEST_F(Programs, TakeTheFastestCandidateThatIsRightAndRememberIt) {
  fake::libraries = fake::Libraries::right;
  // On the stand-in a library's call takes no time, so it ties with a fused kernel, which came
  // first.
  EXPECT_EQ(chosen(), "plain");
  EXPECT_TRUE(logged("tiles of") && logged("stand-in, then the epilogue") &&
              logged("tuned 1 steps"))
      << log_;
  EXPECT_FALSE(logged("fails")) << log_;

  start_afresh();
  const long calls = fake::counts.library_calls;
  load_and_check();
  EXPECT_TRUE(logged("compiled 0 kernels, and tuned 0 steps")) << log_;
  EXPECT_FALSE(logged("microseconds")) << log_;
  EXPECT_EQ(fake::counts.library_calls, calls);

  Sample with_relu = branches();
  with_relu.plan.steps[1].epilogue = {{Op::result, DType::float32},
                                      {Op::relu, DType::float32, {0}}};
  for (const char* tuned : {"tuned 1 steps", "tuned 0 steps"}) {
    start_afresh();
    EXPECT_TRUE(load_and_check(with_relu).at(1).description.ends_with("cuDNN's stand-in"));
    EXPECT_TRUE(logged(tuned)) << log_;
  }
  // What was chosen before may be refused now.
  fake::libraries = fake::Libraries::failing;
  EXPECT_TRUE(load_and_check(with_relu).at(1).description.ends_with("plain"));
  EXPECT_TRUE(logged("it is not supported")) << log_;
}

TEST_F(Programs, OnHopperAskLibrariesForASmallProductOnlyIfOursFail) {
  fake::major_capability = 9;
  fake::libraries = fake::Libraries::right;
  chosen();
  EXPECT_TRUE(logged("tiles of") && !logged("stand-in")) << log_;

  forget_choices();
  options_.time_kernels = false;
  fake::refused_kernel = "tensorbus_tiles";
  EXPECT_EQ(chosen(), "cuDNN's stand-in, then the epilogue");
}

TEST_F(Programs, DropACandidateThatFailsAndSayWhy) {
  options_.time_kernels = false;
  options_.prefer_libraries = true;
  fake::libraries = fake::Libraries::right;
  EXPECT_EQ(chosen(), "cuDNN's stand-in, then the epilogue");
  EXPECT_FALSE(logged("warning")) << log_;

  // Among so many elements, one that is wrong does not show in the sum of the errors.
  forget_choices();
  fake::libraries = fake::Libraries::flawed;
  EXPECT_TRUE(chosen(branches(8)).starts_with("tiles of"));
  EXPECT_TRUE(logged("warning: a candidate fails for Convolution") &&
              logged("the epilogue: it disagrees with the plain kernel"))
      << log_;

  forget_choices();
  fake::libraries = fake::Libraries::absent;
  fake::refused_kernel = "tensorbus_tiles";
  EXPECT_EQ(chosen(), "plain");
  EXPECT_TRUE(logged("warning: a candidate fails") && logged("cannot find a kernel")) << log_;

  forget_choices();
  fake::refused_kernel = nullptr;
  fake::libraries = fake::Libraries::fatal;
  try {
    chosen();
    ADD_FAILURE() << "the plan was loaded on a GPU that is lost";
  } catch (const std::runtime_error& error) {
    log_ = error.what();
    EXPECT_TRUE(logged("Convolution") && logged("cuDNN's stand-in") && logged("illegal")) << log_;
  }
  fake::has_lost_gpu = false;
  start_afresh();
  EXPECT_TRUE(chosen().starts_with("tiles of"));
  EXPECT_TRUE(logged("in an earlier process")) << log_;
}

TEST_F(Programs, OverlapKernelsOnlyAsTheyAreAskedAndCan) {
  options_.time_kernels = false;
  for (const bool on : {false, true}) {
    options_.parallel_branches = options_.dependent_launch = options_.prefetch_weights = on;
    fake::counts.forks = fake::counts.early_launches = 0;
    load_and_check();
    EXPECT_EQ(fake::counts.forks > 0, on);
    EXPECT_EQ(fake::counts.early_launches > 0, on);
  }
  fake::early_launches = fake::EarlyLaunches::refused;
  EXPECT_THROW(load_and_check(), std::runtime_error);
  options_.dependent_launch.reset();
  load_and_check();
  EXPECT_TRUE(logged("warning: a candidate fails for the plan: dependent_launch: cannot")) << log_;
  fake::early_launches = fake::EarlyLaunches::lost;
  load_and_check();
  EXPECT_TRUE(logged("dependent_launch: the answer changes")) << log_;
}

TEST_F(Programs, ShareKernelsAmongBatchSizesAndGiveAllMemoryBack) {
  options_.time_kernels = false;
  const long bytes = fake::counts.allocated_bytes;
  const long modules = fake::counts.modules;
  load_and_check(branches(7));
  load_and_check(branches(8));
  EXPECT_TRUE(logged("compiled 0 kernels, and tuned 0 steps")) << log_;
  EXPECT_EQ(fake::counts.allocated_bytes, bytes);

  for (const auto& entry : std::filesystem::directory_iterator(cache_.path() + "/kernels"))
    std::filesystem::resize_file(entry, entry.file_size() - 1);
  start_afresh();
  EXPECT_EQ(fake::counts.modules, modules);
  load_and_check(branches(8));
  EXPECT_TRUE(logged("tuned 1 steps") && !logged("compiled 0")) << log_;
}

TEST(Answers, CarryOverToASimilarStepThatHasOtherTiles) {
  const Kernel plain{.name = "plain"};
  const std::vector<Kernel> candidates{{.name = "tiles of 72x64"}, {.name = "tiles of 40x64"}};
  EXPECT_EQ(carried_over("tiles of 64x64", plain, candidates), "tiles of 72x64");
  for (const char* kept : {"", "plain", "tiles of 40x64", "cuBLASLt choice 1", "cuDNN choice 0"})
    EXPECT_EQ(carried_over(kept, plain, candidates), kept);
}

TEST(Workspaces, AreSharedOnlyByTasksThatFollowEachOther) {
  std::mt19937 random(0);
  std::vector<Task> tasks(200);
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    tasks[i].routine = std::make_shared<Routine>(Routine{"", random() % 3 * 1000});
    for (std::size_t n = i > 0 ? random() % 3 : 0; n > 0; --n)
      tasks[i].after.push_back(i - 1 - random() % std::min<std::size_t>(i, 9));
  }
  const std::size_t total = place_workspaces(tasks);
  EXPECT_LT(total, 5 * counter_bytes);
  std::vector<std::set<std::size_t>> ancestors(tasks.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    for (const std::size_t earlier : tasks[i].after) {
      ancestors[i].insert(earlier);
      ancestors[i].insert(ancestors[earlier].begin(), ancestors[earlier].end());
    }
    const std::size_t bytes = tasks[i].routine->workspace_bytes;
    if (bytes == 0) continue;
    const std::size_t end = tasks[i].workspace_offset + counter_bytes + bytes;
    EXPECT_LE(end, total);
    for (std::size_t j = 0; j < tasks.size(); ++j) {
      if (tasks[j].routine->workspace_bytes == 0) continue;
      const std::size_t start = tasks[j].workspace_offset;
      EXPECT_TRUE(start <= tasks[i].workspace_offset || start >= end);
      EXPECT_TRUE(j >= i || start != tasks[i].workspace_offset || ancestors[i].contains(j));
    }
  }
}

}  // namespace
}  // namespace tensorbus::provider::cuda
