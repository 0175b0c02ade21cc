#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "bus/contents.hpp"
#include "bus/ring.hpp"

namespace tensorbus::detail {

class Inlet;

/// A message on a reader's side. Its end gives the publisher's memory back.
class Lease final : public Contents {
 public:
  /// The publisher would reuse the memory if this process died, under anyone it was passed on to.
  bool is_publishable() const override { return false; }

  std::shared_ptr<Inlet> inlet;
  std::optional<Ticket> ticket;
  /// In place of a ticket, for a message that was copied to the subscriber's device.
  std::vector<Ref<Storage>> copies;

 private:
  void recycle() noexcept override;
};

/// A copy of a host message on a GPU, queued on `stream` straight from the shared memory.
Ref<Lease> upload(const Ref<Lease>& original, const Stream& stream);

}  // namespace tensorbus::detail
