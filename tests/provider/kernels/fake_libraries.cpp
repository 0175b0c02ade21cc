// The host's compiler stands in for NVRTC, and the planner's interpreter for cuDNN and cuBLASLt.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "cuda/nvrtc.hpp"
#include "cuda/routine.hpp"
#include "fake_cuda.hpp"
#include "planner/host_steps.hpp"
#include "runtime/disk_cache.hpp"

namespace tensorbus::provider::cuda {
namespace {

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

class FakeLibrary : public Library {
 public:
  explicit FakeLibrary(std::string name) : name_(std::move(name)) {}

  /// Like the real ones, it fuses ReLU and no other epilogue.
  void offer(const Request& request) override {
    Step step = request.problem.step;
    if (fake::libraries == fake::Libraries::absent) return;
    if (!step.epilogue.empty() && step.activation() != Op::relu) return;
    for (std::size_t slot = 0; slot <= step.inputs.size(); ++slot) {
      Tensor& tensor = slot < step.inputs.size() ? step.inputs[slot] : step.output;
      tensor.buffer = static_cast<int>(slot);
      tensor.offset = 0;
    }
    constexpr std::size_t workspace_bytes = 1024;
    const auto call = [step](const Arguments& arguments, cudaStream_t stream) {
      if (fake::libraries == fake::Libraries::failing)
        throw std::runtime_error("it is not supported");
      fake::enqueue(stream, [=] {
        ++fake::counts.library_calls;
        std::fill_n(static_cast<char*>(library_workspace(arguments)), workspace_bytes, 1);
        std::vector<std::byte*> bases;
        for (void* address : arguments.at) bases.push_back(static_cast<std::byte*>(address));
        run_on_host(step, bases);
        if (fake::libraries == fake::Libraries::fatal) fake::has_lost_gpu = true;
        if (fake::libraries == fake::Libraries::flawed)
          bases[step.output.buffer][size_of(step.output.dtype) - 1] = std::byte{0x44};  // about 4
      });
    };
    if (request.only.empty() || request.only == name_) request.take({name_, workspace_bytes, call});
  }

 private:
  std::string name_;
};

}  // namespace

std::string compile(const std::string& source, int) {
  ++fake::counts.compilations;
  std::string folder = std::filesystem::temp_directory_path() / "tensorbus-kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make a folder");
  const std::string input = folder + "/kernel.cpp";
  const std::string output = folder + "/kernel.so";
  std::ofstream(input) << source;
  // A misaligned access would only be slow here, and is fatal on a GPU.
  std::vector<const char*> command{HOST_COMPILER,
                                   "-std=c++20",
                                   "-Og",
                                   "-shared",
                                   "-fPIC",
                                   "-pipe",
                                   "-w",
                                   "-s",
                                   "-fwrapv",
                                   "-fno-strict-aliasing",
                                   "-ffp-contract=off",
                                   "-fno-exceptions",
                                   "-nostdlib",
                                   "-fsanitize=alignment,bounds",
                                   "-fsanitize-undefined-trap-on-error",
                                   "-I",
                                   (SOURCE_DIR "/tests/provider/kernels"),
                                   "-I",
                                   (SOURCE_DIR "/tests"),
                                   "-I",
                                   (SOURCE_DIR "/plugins/provider/kernels/device"),
                                   input.c_str(),
                                   HARDWARE_LIBRARY,
                                   "-lm",
                                   "-lc",
                                   "-o",
                                   output.c_str(),
                                   nullptr};
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char**>(command.data()),
                  environ) == 0)
    waitpid(child, &status, 0);
  const std::string library = contents_of(output);
  std::filesystem::remove_all(folder);
  if (status != 0) throw std::runtime_error("cannot compile a kernel:\n" + source);
  return std::to_string(library.size()) + ' ' + library;
}

std::string compiler_identity() {
  std::string given = contents_of(SOURCE_DIR "/tests/provider/kernels/hardware.cuh");
  for (const Header& header : device_headers()) given += header.text;
  return HARDWARE_LIBRARY + digest_of(given);
}

std::unique_ptr<Library> open_cudnn() { return std::make_unique<FakeLibrary>("cuDNN's stand-in"); }
std::unique_ptr<Library> open_cublas() {
  return std::make_unique<FakeLibrary>("cuBLASLt's stand-in");
}
std::size_t cudnn_version() { return 0; }
std::size_t cublas_version() { return 0; }

}  // namespace tensorbus::provider::cuda
