#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "serve/image_input.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// The geometry of a frame that went into the model as it was.
inline vision::Geometry unchanged(vision::Size size) {
  const vision::Rect all{0, 0, size.width, size.height};
  return {size, size, all, all};
}

/// Turns a model's outputs into labels, a mask or boxes: one job's at a time, in three steps.
class Decoder {
 public:
  /// Gives memory for a result.
  using Room = std::function<Tensor(const Dims& shape, DType dtype)>;

  struct Task {
    std::vector<Tensor> sources;  // In the order of the outputs that it decodes.
    vision::Geometry geometry;
    std::vector<Tensor> results;  // In the order of `names`.
    std::optional<Tensor> count;  // On the host; kept from one run to the next.

    void clear() {
      sources.clear();
      results.clear();
    }
  };

  /// What the model is given, which bears on what it gives back.
  struct Context {
    bool takes_frames = false;
    bool has_mask = false;
    /// The first input that is an image, if there is one.
    std::optional<ImageInput> image;
  };

  /// Null if the options ask for none.
  static std::unique_ptr<Decoder> make(const ServerOptions& options, const Context& context);
  virtual ~Decoder() = default;

  virtual std::span<const std::string> names() const = 0;
  /// Fills `task.results` with memory. Of the geometry, only the two sizes are known yet.
  virtual void arrange(Task& task, const Room& room) const = 0;
  /// Calls `vision`, and nothing else, so that a graph can take it in.
  virtual void queue(const Task& task, const Stream& stream) = 0;
  /// Once that work has finished.
  virtual void finish(Task& /*task*/) const {}
};

/// The outputs that the options' decoder reads, among the `candidates` unless they are named.
/// Throws `ArgumentError` if that is in doubt.
std::vector<std::size_t> find_decoded(std::span<const Port> outputs,
                                      std::vector<std::size_t> candidates,
                                      const ServerOptions& options);

/// Decodes zeros of the declared shapes on the host, so that what cannot work stops the start.
void rehearse_decoding(std::span<const Port> outputs, std::span<const std::size_t> decoded,
                       const ServerOptions& options, const Decoder::Context& context);

}  // namespace tensorbus::detail
