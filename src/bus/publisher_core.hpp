#pragma once

#include <condition_variable>
#include <memory>
#include <span>
#include <vector>

#include "bus/endpoint.hpp"
#include "bus/outlet.hpp"
#include "bus/parcel.hpp"
#include "tensorbus/publisher.hpp"

namespace tensorbus::detail {

/// The state behind a `Publisher`. publisher_core.cpp has the path of a message, from `open` to the
/// outlets; publisher_memory.cpp, what happens when the pool is full; publisher_peers.cpp, the
/// subscribers' coming and going.
///
/// After `close` it lives on until each subscriber has hung up, since memory from `allocate` could
/// otherwise be reused under a reader.
class PublisherCore final : public Endpoint {
 public:
  PublisherCore(std::string_view topic, const PublisherOptions& options);
  void start();

  /// Waits for room, and makes a message. Throws `ArgumentError` before it waits.
  Ref<Parcel> open(std::span<const Wanted> tensors, Deadline& deadline);
  void publish(Parcel& parcel, std::size_t bytes_copied, Deadline& deadline);

  bool wait_for_subscribers(std::size_t count, Deadline& deadline);
  std::size_t subscriber_count() const;
  Device device() const { return pool_->device(); }
  PublisherStats stats() const;
  void close() noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void check_usable() const;
  bool has_room() const;
  void wait_for_room(Lock& lock, Deadline& deadline);
  Ref<Slot> acquire(Pool& pool, std::size_t bytes, Lock& lock, Deadline& deadline);
  Ref<Slot> acquire_by_shedding(Pool& pool, std::size_t bytes);
  bool shed_oldest(const Pool& pool);
  bool may_wait_for_readers();
  std::string describe_shortage(const Pool& pool, std::size_t bytes) const;
  bool needs_host_copy() const;
  template <class Acquire>
  Ref<Parcel> open_host_copy(const Parcel& original, Acquire acquire_slot);
  void download(Parcel& original, const Ref<Parcel>& host_copy);
  Ref<Parcel> kept_host_copy();
  void dispatch(Parcel& parcel);
  bool try_complete(Parcel* parcel) noexcept;

  void connect_to(const Folder& folder, const Folder::Listed& subscriber);
  std::size_t count_subscribed() const;
  PublisherStats current_stats() const;
  void on_call(Descriptor& socket, const Control& control, Packet& packet) override;
  bool on_link_event(int fd) override;
  void on_tick() override;
  void find_missed_peers(const Folder& folder) override;
  void on_problem(const std::string& problem) override;
  std::string status() override;

  const bool keep_last_;
  const Ref<Pool> pool_;
  const Ref<Pool> host_pool_;  // For subscribers on another device than this publisher's GPU.
  const std::shared_ptr<Spares<Parcel>> spares_ = std::make_shared<Spares<Parcel>>();

  std::condition_variable changed_;
  std::vector<std::unique_ptr<Outlet>> outlets_;
  Ref<Parcel> kept_;
  Ref<Parcel> kept_on_host_;
  Stream download_stream_;
  std::size_t in_flight_ = 0;
  Deadline::Clock::time_point short_since_;
  Deadline::Clock::time_point last_short_at_;
  std::int64_t last_sent_ns_ = 0;
  bool has_missed_peer_ = false;
  std::string peer_problem_;
  std::string gpu_failure_;
  std::shared_ptr<Endpoint> lingering_;

  PublisherStats stats_;
  std::string last_description_;
};

}  // namespace tensorbus::detail
