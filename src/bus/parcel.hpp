#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bus/contents.hpp"
#include "bus/spares.hpp"
#include "memory/pool.hpp"

namespace tensorbus::detail {

class PublisherCore;

/// A message on the publisher's side, from its loan until the last reader has released it.
class Parcel final : public Contents {
 public:
  enum class Stage : std::uint8_t {
    open,
    in_flight,  // Published, but the GPU is still writing it.
    complete,
    failed,
  };

  static Ref<Parcel> make(const std::shared_ptr<Spares<Parcel>>& spares);

  /// Gives the next tensor a slot of its own.
  void add(Ref<Slot> slot);
  /// Takes the next tensor where it lies, in memory that the application has a handle to.
  void add(const Tensor& tensor);
  /// Ends the writing: freezes the memory, and notes the GPU work that it waits for.
  void seal();
  /// Whether that work has finished. Throws `Error` if it failed.
  bool is_written() const;
  bool waits_for_gpu() const;
  void hold_back(const Stream& stream) const;

  /// Whether it holds some of its publisher's pool: slots of its own, or a loan's that was sent.
  bool has_slots_on(Device device) const;
  bool is_publishable() const override { return !is_inherited(); }

  Stage stage = Stage::open;
  bool has_stamp = false;
  std::int64_t sent_ns = 0;
  std::string envelope;

  // Kept only while in flight.
  std::vector<Tensor> sources;
  std::shared_ptr<PublisherCore> publisher;

 private:
  void recycle() noexcept override;

  std::vector<Ref<Slot>> slots_;
  std::vector<Ref<TrackedStorage>> blocks_;  // Of the tensors that were added where they lay.
  std::shared_ptr<Spares<Parcel>> spares_;
};

}  // namespace tensorbus::detail
