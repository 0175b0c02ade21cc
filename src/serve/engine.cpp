#include "serve/engine.hpp"

#include <algorithm>

#include "bus/names.hpp"
#include "serve/model_access.hpp"
#include "serve/port_names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

// Enough for results that go round the slots of a publisher whose readers keep up.
constexpr std::size_t most_graphs = 4;

// Otherwise the server would start, and then reject every message.
void refuse_unsendable(const std::vector<std::string>& names) {
  if (names.empty()) fail<ArgumentError>("there is nothing to publish");
  if (names.size() > limits::tensors) {
    fail<Error>("the model has ", names.size(), " outputs, but a message may have at most ",
                limits::tensors, " tensors");
  }
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) {
      fail<ArgumentError>("two results would be named ", quote(name),
                          ". Name the outputs to publish, without that one");
    }
    if (name.size() <= limits::name_bytes && is_text(name)) continue;
    fail<Error>("rename the model's output ", quote(name), ": a name in a message must be ",
                "UTF-8 of at most ", limits::name_bytes, " bytes");
  }
}

}  // namespace

Engine::Engine(Model& model, const ServerOptions& options, Stream stream, StageClock& clock)
    : model_(model),
      stream_(std::move(stream)),
      clock_(clock),
      state_(model, options),
      feeder_(model, state_, options, stream_),
      kept_(model.outputs().size()),
      tasks_(options.batch_wait ? options.inputs.size() : 1) {
  choose_outputs(options);
  if ((decoder_ || feeder_.takes_frames()) && ModelAccess::is_one_graph(model)) {
    graphs_.emplace(model, stream_, most_graphs + tasks_.size() - 1);
  }
}

void Engine::choose_outputs(const ServerOptions& options) {
  const std::span<const Port> ports = model_.outputs();
  const Decoder::Context context{feeder_.takes_frames(), feeder_.has_mask(), feeder_.first_image()};
  std::vector<std::string> names;
  decoder_ = Decoder::make(options, context);
  if (decoder_) {
    std::vector<std::size_t> candidates;
    for (std::size_t port = 0; port < ports.size(); ++port) {
      if (!state_.has_output(port) || ports.size() == 1) candidates.push_back(port);
    }
    decoded_ = find_decoded(ports, std::move(candidates), options);
    rehearse_decoding(ports, decoded_, options, context);
    names.assign(decoder_->names().begin(), decoder_->names().end());
  }
  for (std::size_t port = 0; !options.publish && port < ports.size(); ++port) {
    if (std::ranges::count(decoded_, port) == 0) published_.push_back(port);
  }
  for (const std::string& name : options.publish.value_or(std::vector<std::string>())) {
    published_.push_back(port_named(ports, name, "output"));
  }
  for (const std::size_t port : published_) names.push_back(ports[port].name);
  refuse_unsendable(names);
}

void Engine::run(std::span<Job> jobs, Outlets& outlets) {
  const AtEnd release([this] { let_go(); });
  const StageClock::Scope stage(clock_, Stage::gpu);
  jobs_ = jobs;
  outlets_ = &outlets;
  feeder_.arrange(jobs, inputs_);
  state_.feed(inputs_, stream_);
  if (!graphs_ || !run_as_graph()) run_in_steps();
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    for (const std::size_t port : published_) {
      jobs[job].results.push_back(
          {outputs_[port].name, outlets.bring(jobs[job].route, rows_of(port, job))});
    }
  }
  // A camera that outruns the GPU must fill the subscriber's queue, where `delivery` decides what
  // happens, and not the stream.
  stream_.synchronize();
  if (decoder_) collect();
  state_.keep(outputs_);
}

void Engine::run_in_steps() {
  if (feeder_.takes_frames()) {
    const StageClock::Scope stage(clock_, Stage::preprocess);
    feeder_.preprocess();
    feeder_.mark_masks();
  }
  {
    const StageClock::Scope stage(clock_, Stage::model);
    outputs_ = ModelAccess::run(
        model_, inputs_, stream_,
        [this](std::size_t port, const Dims& shape) { return place_output(port, shape); });
  }
  if (decoder_) {
    const StageClock::Scope stage(clock_, Stage::postprocess);
    arrange_decoding();
    decode();
  }
  if (graphs_) graphs_->remember({inputs_, outputs_, jobs_.size()});
}

bool Engine::run_as_graph() {
  const std::vector<Dims>* shapes = graphs_->output_shapes(inputs_);
  if (!shapes) return false;
  for (std::size_t port = 0; port < shapes->size(); ++port) {
    outputs_.push_back({model_.outputs()[port].name, place_output(port, (*shapes)[port])});
  }
  if (decoder_) arrange_decoding();
  const auto before = [this] {
    const StageClock::Scope stage(clock_, Stage::preprocess);
    feeder_.preprocess();
  };
  const auto after = [this] {
    const StageClock::Scope stage(clock_, Stage::postprocess);
    if (decoder_) decode();
  };
  if (graphs_->launch({inputs_, outputs_, jobs_.size()}, before, after,
                      [this] { feeder_.mark_masks(); })) {
    return true;
  }
  outputs_.clear();
  for (Decoder::Task& task : tasks_) task.clear();
  return false;
}

Tensor Engine::place_output(std::size_t port, const Dims& shape) {
  const DType dtype = model_.outputs()[port].dtype;
  if (outlets_->device() == model_.device() && std::ranges::count(published_, port) > 0) {
    return outlets_->loan(jobs_.front().route, shape, dtype);
  }
  if (!graphs_) return allocate(shape, dtype, model_.device(), stream_);
  // A graph wants the same address again. State takes turns at two, since one is being read.
  std::vector<Tensor>& kept = kept_[port];
  const auto is_free = [&](const Tensor& tensor) {
    return tensor.shape() == shape && tensor.storage()->handle_count() == 1;
  };
  if (const auto free = std::ranges::find_if(kept, is_free); free != kept.end()) return *free;
  if (kept.size() > tasks_.size() + 1) kept.erase(kept.begin());
  return kept.emplace_back(allocate(shape, dtype, model_.device(), stream_));
}

Tensor Engine::rows_of(std::size_t port, std::size_t job) const {
  const auto& [name, tensor] = outputs_[port];
  const std::optional<std::int64_t> rows = feeder_.rows();
  if (!rows) return tensor;
  if (tensor.rank() == 0 || tensor.shape()[0] != rows) {
    fail<ArgumentError>("the output ", quote(name), ' ', tensor.shape(), " has no first axis of ",
                        *rows, " rows, to give each camera its own");
  }
  const auto row = static_cast<std::int64_t>(job);
  return tensor.slice(0, row, row + 1);
}

void Engine::arrange_decoding() {
  // A GPU writes straight into the host's memory, but the host cannot write into a GPU's.
  const bool is_direct = outlets_->device().is_cpu() || outlets_->device() == model_.device();
  for (std::size_t job = 0; job < jobs_.size(); ++job) {
    Decoder::Task& task = tasks_[job];
    for (const std::size_t port : decoded_) task.sources.push_back(rows_of(port, job));
    if (feeder_.first_image()) task.geometry = feeder_.sizes_of(jobs_[job]);
    const auto room = [&](const Dims& shape, DType dtype) {
      return is_direct ? outlets_->loan(jobs_[job].route, shape, dtype)
                       : allocate(shape, dtype, model_.device(), stream_);
    };
    decoder_->arrange(task, std::ref(room));
  }
}

void Engine::decode() {
  for (std::size_t job = 0; job < jobs_.size(); ++job) {
    if (feeder_.takes_frames()) tasks_[job].geometry = feeder_.geometries()[job];
    decoder_->queue(tasks_[job], stream_);
  }
}

void Engine::collect() {
  const std::span<const std::string> names = decoder_->names();
  for (std::size_t job = 0; job < jobs_.size(); ++job) {
    decoder_->finish(tasks_[job]);
    std::vector<NamedTensor>& results = jobs_[job].results;
    for (std::size_t index = names.size(); index-- > 0;) {
      results.insert(results.begin(), {names[index], tasks_[job].results[index]});
    }
  }
}

void Engine::let_go() {
  feeder_.clear();
  inputs_.clear();
  outputs_.clear();
  for (Decoder::Task& task : tasks_) task.clear();
}

void Engine::add_counts(ServerStats& stats) const {
  stats.bytes_copied += feeder_.bytes_copied();
  if (graphs_) graphs_->add_counts(stats);
}

}  // namespace tensorbus::detail
