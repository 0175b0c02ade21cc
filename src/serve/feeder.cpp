#include "serve/feeder.hpp"

#include <algorithm>

#include "serve/filled.hpp"
#include "serve/port_names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"
#include "vision/geometry.hpp"

namespace tensorbus::detail {
namespace {

bool is_pixel_mask(const Port& port) {
  return port.name == "pixel_mask" && !port.optional && can_mark(port.dtype) && port.shape &&
         port.shape->size() == 3;
}

bool is_raw_for(const Port& image, const Tensor& tensor) {
  return tensor.dtype() == dtypes::uint8 && image.dtype != dtypes::uint8 &&
         (tensor.rank() == 2 || tensor.rank() == 3);
}

}  // namespace

Feeder::Feeder(const Model& model, const State& state, const ServerOptions& options, Stream stream)
    : ports_(model.inputs().begin(), model.inputs().end()),
      how_(options.preprocess.value_or(vision::PreprocessOptions())),
      stream_(std::move(stream)),
      is_batched_(options.batch_wait.has_value()),
      buffers_(ports_.size()) {
  for (std::size_t port = 0; port < ports_.size(); ++port) {
    if (detail::takes_frames(options) && is_pixel_mask(ports_[port])) mask_port_ = port;
    ports_[port].optional |= state.has_input(port) || mask_port_ == port;
  }
  if (detail::takes_frames(options)) images_ = find_images(ports_, options);
  if (takes_frames()) first_image_ = images_.front();
  for (std::size_t port = 0; !first_image_ && port < ports_.size(); ++port) {
    const Port& input = ports_[port];
    if (input.optional || !input.shape || input.shape->size() != 4) continue;
    first_image_ = as_image(ports_, port, {});
  }
  find_rows(is_batched_ ? options.inputs.size() : 1);
}

// A model that was exported for a batch of four gets four rows, however many have a frame.
void Feeder::find_rows(std::size_t cameras) {
  most_rows_ = static_cast<std::int64_t>(cameras);
  for (std::size_t index = 0; index < ports_.size(); ++index) {
    const Port& port = ports_[index];
    const ImageInput* image = image_at(index);
    if (!port.shape || (!image && (!is_batched_ || port.optional))) continue;
    const bool has_batch_axis = image ? image->has_batch_axis : !port.shape->empty();
    if (!has_batch_axis && !is_batched_) continue;
    const std::int64_t declared = has_batch_axis ? (*port.shape)[0] : 0;
    if (declared < 0) continue;
    if (declared < most_rows_ || (has_fixed_rows_ && declared != most_rows_)) {
      fail<ArgumentError>("the input ", quote(port.name), " (", port, ") has no room for a batch ",
                          "of ", most_rows_, ". Export the model with an open first axis");
    }
    most_rows_ = declared;
    has_fixed_rows_ = true;
  }
}

const ImageInput* Feeder::image_at(std::size_t port) const {
  const auto found = std::ranges::find(images_, port, &ImageInput::port);
  return found != images_.end() ? &*found : nullptr;
}

std::optional<vision::PixelFormat> Feeder::format_of(const Job::Input& input) const {
  if (input.format) return input.format;
  const Dims& shape = input.tensor.shape();
  const bool has_alpha = shape.size() >= 3 && shape[shape.size() - 1] == 4;
  return how_.format == vision::PixelFormat::bgr8 && has_alpha ? vision::PixelFormat::bgra8
                                                               : how_.format;
}

void Feeder::admit(Job& job) const {
  for (Job::Input& input : job.inputs) {
    const Port& port = ports_[input.port];
    input.shape = input.tensor.shape();
    if (const ImageInput* image = image_at(input.port)) {
      const vision::Size frame = vision::frame_size(input.tensor, format_of(input));
      const auto& crop = how_.crop;
      input.shape = image->shape_for(crop ? vision::Size{crop->width, crop->height} : frame);
      // Refused any later, a frame would count as a failure of the graph that it was to be run in.
      vision::place_frame(frame, image->size_in(input.shape), how_);
    } else if (first_image_ && first_image_->port == input.port && is_raw_for(port, input.tensor)) {
      fail<ArgumentError>("the input ", quote(port.name), " expected ", port, ", but got uint8 ",
                          input.shape,
                          ". To convert frames, set the option normalize to what the model "
                          "expects, such as imagenet");
    } else if (is_batched_) {
      if (port.shape && input.shape.size() + 1 == port.shape->size()) {
        input.shape = {1};
        for (const std::int64_t extent : input.tensor.shape()) input.shape.push_back(extent);
      }
      if (input.shape.empty() || input.shape[0] != 1) {
        fail<ArgumentError>("expected one row of a batch for the input ", quote(port.name), " (",
                            port, "), but got ", input.tensor.shape());
      }
      Dims whole = input.shape;
      whole[0] = most_rows_;
      if (input.tensor.dtype() != port.dtype || !fits(port, whole)) {
        refuse(port, "input", input.tensor);
      }
    }
  }
  if (is_batched_) std::ranges::sort(job.inputs, {}, &Job::Input::port);
}

vision::Geometry Feeder::sizes_of(const Job& job) const {
  const auto input = std::ranges::find(job.inputs, first_image_->port, &Job::Input::port);
  if (input == job.inputs.end()) {
    fail<ArgumentError>("the input ", quote(ports_[first_image_->port].name), " is missing");
  }
  const vision::Size size = first_image_->size_in(input->shape);
  const vision::Size frame =
      takes_frames() ? vision::frame_size(input->tensor, format_of(*input)) : size;
  return {frame, size, {0, 0, frame.width, frame.height}, {0, 0, size.width, size.height}};
}

bool Feeder::can_share_run(const Job& a, const Job& b) {
  return std::ranges::equal(a.inputs, b.inputs, [](const Job::Input& x, const Job::Input& y) {
    return x.port == y.port && x.shape == y.shape;
  });
}

Tensor Feeder::buffer_for(std::size_t port, Dims shape) {
  std::optional<Tensor>& buffer = buffers_[port];
  if (rows_) shape[0] = most_rows_;
  if (!buffer || buffer->shape() != shape) {
    const Device device = ports_[port].device;
    const Stream stream = only_on(device, stream_);
    buffer.reset();
    // Rows without a frame go through the model too.
    buffer = rows_ && has_fixed_rows_ ? zeros(shape, ports_[port].dtype, device, stream)
                                      : allocate(shape, ports_[port].dtype, device, stream);
    if (port == mask_port_) marked_.clear();
  }
  return rows_ ? buffer->slice(0, 0, *rows_) : *buffer;
}

void Feeder::transfer(const Tensor& destination, const Tensor& source) {
  copy(destination, source, stream_);
  if (destination.device().is_cpu()) stream_.synchronize();
  bytes_copied_.fetch_add(source.nbytes(), std::memory_order_relaxed);
}

void Feeder::add_frame(const ImageInput& image, const Job::Input& input, Tensor destination,
                       std::size_t job) {
  Frame frame{std::move(destination), input.tensor, how_};
  frame.options.format = format_of(input);
  frame.options.layout = image.layout;
  if (&image == &images_.front()) frame.job = job;
  if (const Device device = frame.destination.device(); device != input.tensor.device()) {
    frame.source =
        allocate(input.tensor.shape(), input.tensor.dtype(), device, only_on(device, stream_));
    transfer(frame.source, input.tensor);
  }
  frames_.push_back(std::move(frame));
}

void Feeder::arrange(std::span<const Job> jobs, std::vector<NamedTensor>& inputs) {
  rows_.reset();
  if (is_batched_ || most_rows_ > 1) rows_ = has_fixed_rows_ ? most_rows_ : std::ssize(jobs);
  geometries_.resize(takes_frames() ? jobs.size() : 0);
  for (std::size_t index = 0; index < jobs.front().inputs.size(); ++index) {
    const Job::Input& first = jobs.front().inputs[index];
    const std::string& name = ports_[first.port].name;
    const ImageInput* image = image_at(first.port);
    if (!image && (!is_batched_ || rows_ == 1)) {
      inputs.push_back({name, is_batched_ ? first.tensor.reshape(first.shape) : first.tensor});
      continue;
    }
    const Tensor whole = buffer_for(first.port, first.shape);
    for (std::int64_t job = 0; job < std::ssize(jobs); ++job) {
      const Job::Input& input = jobs[job].inputs[index];
      const Tensor row = rows_ ? whole.slice(0, job, job + 1) : whole;
      image ? add_frame(*image, input, row, job) : transfer(row, input.tensor.reshape(input.shape));
    }
    inputs.push_back({name, whole});
  }
  if (mask_port_) arrange_mask(inputs);
}

void Feeder::arrange_mask(std::vector<NamedTensor>& inputs) {
  const Port& port = ports_[*mask_port_];
  const ImageInput& image = images_.front();
  const auto given = std::ranges::find(inputs, ports_[image.port].name, &NamedTensor::name);
  marks_mask_ =
      given != inputs.end() && std::ranges::count(inputs, port.name, &NamedTensor::name) == 0;
  if (!marks_mask_) return;
  const vision::Size size = image.size_in(given->tensor.shape());
  const Dims& declared = *port.shape;
  const Dims shape{1, declared[1] < 0 ? size.height : declared[1],
                   declared[2] < 0 ? size.width : declared[2]};
  inputs.push_back({port.name, buffer_for(*mask_port_, shape)});
}

void Feeder::preprocess() {
  for (const Frame& frame : frames_) {
    const vision::Geometry geometry = vision::preprocess(
        frame.destination, frame.source, frame.options, only_on(frame.source.device(), stream_));
    if (frame.job) geometries_[*frame.job] = geometry;
  }
}

void Feeder::mark_masks() {
  if (!marks_mask_) return;
  const Tensor& mask = *buffers_[*mask_port_];
  marked_.resize(most_rows_);
  for (std::int64_t job = 0; job < std::ssize(geometries_); ++job) {
    if (marked_[job] == geometries_[job]) continue;
    mark_pixels(mask.select(0, job), geometries_[job], only_on(mask.device(), stream_));
    marked_[job] = geometries_[job];
  }
}

}  // namespace tensorbus::detail
