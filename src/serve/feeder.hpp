#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "serve/image_input.hpp"
#include "serve/job.hpp"
#include "serve/state.hpp"

namespace tensorbus::detail {

/// Makes a run's inputs from jobs: converts frames, stacks a batch, and marks DETR's `pixel_mask`.
/// What it writes stays at one address while its shape stays the same.
class Feeder {
 public:
  /// Throws `ArgumentError` if the model cannot take what the options ask for.
  Feeder(const Model& model, const State& state, const ServerOptions& options, Stream stream);

  /// The model's inputs, with those that need no topic marked as optional.
  const std::vector<Port>& ports() const { return ports_; }
  bool takes_frames() const { return !images_.empty(); }
  /// The input by which results are placed: the first that takes frames, or else looks like an
  /// image.
  const std::optional<ImageInput>& first_image() const { return first_image_; }

  /// Works out the job's shapes in the model. Throws `ArgumentError` for what it does not take.
  void admit(Job& job) const;
  /// The sizes of what the job brings for `first_image`, and of that input, as if it were
  /// stretched.
  vision::Geometry sizes_of(const Job& job) const;
  static bool can_share_run(const Job& a, const Job& b);

  /// Puts the run's tensors into `inputs`, and queues the copies that they need.
  void arrange(std::span<const Job> jobs, std::vector<NamedTensor>& inputs);
  /// Calls `vision`, and nothing else, so that a graph can take it in.
  void preprocess();
  /// After `preprocess`, and before the model.
  void mark_masks();

  /// The rows of the batch, of which the jobs are the first; no value if the run is no batch.
  std::optional<std::int64_t> rows() const { return rows_; }
  /// Where each job's frame went, once `preprocess` has been called.
  std::span<const vision::Geometry> geometries() const { return geometries_; }
  /// Whether the model is told which part of its input is padding.
  bool has_mask() const { return mask_port_.has_value(); }

  void clear() { frames_.clear(); }
  std::uint64_t bytes_copied() const { return bytes_copied_.load(std::memory_order_relaxed); }

 private:
  struct Frame {
    Tensor destination, source;
    vision::PreprocessOptions options;
    std::optional<std::size_t> job;  // The job whose results are placed by this frame.
  };

  const ImageInput* image_at(std::size_t port) const;
  void find_rows(std::size_t cameras);
  std::optional<vision::PixelFormat> format_of(const Job::Input& input) const;
  Tensor buffer_for(std::size_t port, Dims shape);
  void add_frame(const ImageInput& image, const Job::Input& input, Tensor destination,
                 std::size_t job);
  void arrange_mask(std::vector<NamedTensor>& inputs);
  void transfer(const Tensor& destination, const Tensor& source);

  std::vector<Port> ports_;
  std::vector<ImageInput> images_;
  std::optional<ImageInput> first_image_;
  std::optional<std::size_t> mask_port_;
  vision::PreprocessOptions how_;
  Stream stream_;
  bool is_batched_;
  std::int64_t most_rows_ = 1;
  bool has_fixed_rows_ = false;

  std::vector<std::optional<Tensor>> buffers_;  // For each port, with `most_rows_`.
  std::optional<std::int64_t> rows_;
  std::vector<Frame> frames_;
  std::vector<vision::Geometry> geometries_;
  std::vector<vision::Geometry> marked_;  // What each row of the mask shows.
  bool marks_mask_ = false;
  std::atomic<std::uint64_t> bytes_copied_{0};  // Relaxed: it is only read as a figure.
};

}  // namespace tensorbus::detail
