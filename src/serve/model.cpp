#include "tensorbus/model.hpp"

#include <mutex>

#include "bus/spares.hpp"
#include "memory/process.hpp"
#include "serve/foreign_memory.hpp"
#include "serve/runner.hpp"

namespace tensorbus {
namespace detail {

class ModelCore {
 public:
  ModelCore(const std::filesystem::path& path, const ModelOptions& options)
      : session(path, options), shapes_(session) {
    if (session.provider.needs_fixed_addresses()) fixed_.emplace(session);
  }

  /// Calls `action` with a runner that no other thread has, and the stream to run on.
  template <class Action>
  void run(const Stream& stream, Action action) {
    if (origin.is_inherited()) {
      throw Error("this model was loaded before a fork. Load it again in the child process");
    }
    const Stream& own = session.provider.session_stream();
    if (!own && !fixed_) {
      const Device device = session.provider.device();
      action(*Borrowed(*this), device.is_cpu() ? stream : stream.on(device));
    } else {
      const Stream callers = stream.on(session.provider.device());
      const std::lock_guard turn(one_at_a_time_);
      own.wait_for(callers);
      action(*Borrowed(*this), own ? own : callers);
      callers.wait_for(own);
    }
    runs_.fetch_add(1, std::memory_order_relaxed);
  }

  ModelStats stats() const {
    ModelStats stats{.runs = runs_.load(std::memory_order_relaxed),
                     .copies = counts_.copies.load(std::memory_order_relaxed),
                     .bytes_copied = counts_.bytes.load(std::memory_order_relaxed),
                     .nodes_left = session.nodes_left.size()};
    session.provider.add_counts(stats);
    return stats;
  }

  const Origin origin;
  const Session session;

 private:
  class Borrowed {
   public:
    explicit Borrowed(ModelCore& core)
        : core_(core), runner_(core.runners_.take([&] { return core.new_runner(); })) {}
    Borrowed(const Borrowed&) = delete;
    ~Borrowed() {
      runner_->reset();
      core_.runners_.put_back(runner_);
    }
    Runner& operator*() const { return *runner_; }

   private:
    ModelCore& core_;
    Runner* runner_;
  };

  Runner* new_runner() {
    return new Runner(session, shapes_, fixed_ ? &*fixed_ : nullptr, counts_);
  }

  OutputShapes shapes_;
  std::optional<FixedBuffers> fixed_;
  std::mutex one_at_a_time_;  // For a provider with one stream, or with fixed buffers.
  CopyCounts counts_;
  std::atomic<std::uint64_t> runs_{0};
  Spares<Runner> runners_;
};

std::vector<NamedTensor> ModelAccess::run(Model& model, std::span<const NamedTensor> inputs,
                                          const Stream& stream, const Placer& place) {
  std::vector<NamedTensor> outputs;
  model.core().run(stream, [&](Runner& runner, const Stream& queue) {
    outputs = runner.run(inputs, queue, place);
    if (queue) hold_foreign_memory(inputs, {}, queue);
  });
  if (model.core().session.provider.session_stream()) {
    for (const NamedTensor& output : outputs) record_stream(output.tensor, stream);
  }
  return outputs;
}

bool ModelAccess::is_one_graph(const Model& model) {
  const Session& session = model.core().session;
  const auto is_repeated = [](const auto& input) { return input.has_value(); };
  return session.provider.replays_at_any_address() && session.is_asynchronous &&
         std::ranges::none_of(session.repeated_input, is_repeated);
}

Model ModelAccess::share(const Model& model) {
  model.core();
  return Model(model.core_);
}

}  // namespace detail

Model::Model(const std::filesystem::path& path, const ModelOptions& options)
    : core_(new detail::ModelCore(path, options), [](detail::ModelCore* core) {
        // In a forked child, ending the session would wait for threads that only the parent has.
        if (!core->origin.is_inherited()) delete core;
      }) {}

Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

detail::ModelCore& Model::core() const {
  if (!core_) throw ClosedError("this model has been moved from");
  return *core_;
}

std::vector<NamedTensor> Model::run(std::span<const NamedTensor> inputs, const Stream& stream) {
  return detail::ModelAccess::run(*this, inputs, stream, {});
}

void Model::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
                const Stream& stream) {
  core().run(stream, [&](detail::Runner& runner, const Stream& queue) {
    runner.run(inputs, outputs, queue);
    if (queue) detail::hold_foreign_memory(inputs, outputs, queue);
  });
}

std::span<const Port> Model::inputs() const { return core().session.inputs.all(); }
std::span<const Port> Model::outputs() const { return core().session.outputs.all(); }
Device Model::device() const { return core().session.provider.device(); }
const std::string& Model::provider() const { return core().session.provider.name(); }
std::span<const std::string> Model::nodes_left() const { return core().session.nodes_left; }
ModelStats Model::stats() const { return core().stats(); }

}  // namespace tensorbus
