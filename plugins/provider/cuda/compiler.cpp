#include "cuda/compiler.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "cuda/capture.hpp"
#include "cuda/nvrtc.hpp"

namespace tensorbus::provider::cuda {

Modules::~Modules() {
  const std::lock_guard gate(capture_gate());
  entries_.clear();
}

std::shared_ptr<const Module> Modules::find(const std::string& source) {
  const auto found = entries_.find(source);
  if (found == entries_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.module;
}

void Modules::add(const std::string& source, std::shared_ptr<const Module> module) {
  entries_[source] = {std::move(module), ++uses_};
}

void Modules::limit() {
  constexpr std::size_t most_unused = 1024;
  if (entries_.size() <= most_unused) return;
  std::vector<decltype(entries_)::iterator> unused;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->second.module.use_count() == 1) unused.push_back(entry);
  }
  if (unused.size() <= most_unused) return;
  std::ranges::sort(unused, {}, [](const auto& entry) { return entry->second.last_use; });
  unused.resize(unused.size() - most_unused / 2);
  const std::lock_guard gate(capture_gate());
  for (const auto& entry : unused) entries_.erase(entry);
}

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

Compiler::Compiler(Modules& modules, DiskCache& cache, int capability)
    : modules_(modules),
      cache_(cache),
      capability_(capability),
      identity_(compiler_identity() + ", sm_" + std::to_string(capability) + '\n') {}

Compiler::~Compiler() {
  const std::lock_guard lock(mutex_);
  queue_.clear();
}

void Compiler::request(const Kernel& kernel) {
  const std::string source = kernel.source();
  if (images_.contains(source) || modules_.find(source)) return;
  if (auto image = cache_.find(identity_ + source)) {
    std::promise<std::string> ready;
    ready.set_value(std::move(*image));
    images_[source] = ready.get_future();
    return;
  }
  std::packaged_task<std::string()> job([this, source] {
    std::string image = compile(source, capability_);
    cache_.store(identity_ + source, image);
    return image;
  });
  images_[source] = job.get_future();
  ++compiled_;
  constexpr std::size_t most_workers = 32;  // each takes some tens of megabytes
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(job));
  if (working_ >= std::min(usable_cores(), most_workers)) return;
  workers_.emplace_back([this] { work(); });
  ++working_;
}

void Compiler::work() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    std::packaged_task<std::string()> job = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
  --working_;
}

OwnKernel Compiler::load(const Kernel& kernel) {
  const std::string source = kernel.source();
  std::shared_ptr<const Module> module = modules_.find(source);
  if (!module) {
    request(kernel);
    module = std::make_shared<const Module>(kernel, images_.at(source).get());
    modules_.add(source, module);
  }
  return {kernel, module};
}

}  // namespace tensorbus::provider::cuda
