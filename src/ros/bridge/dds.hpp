#pragma once

// Owners for Cyclone's handles.

#include <dds/dds.h>

#include <chrono>
#include <memory>
#include <string_view>
#include <utility>

#include "tensorbus/error.hpp"

namespace tensorbus::bridge {

/// Cyclone refused a call, and would again.
class DdsError : public Error {
 public:
  using Error::Error;
};

/// Returns `result`, unless that is one of Cyclone's errors.
dds_return_t check(dds_return_t result, std::string_view action);

class Entity {
 public:
  Entity() = default;
  Entity(dds_entity_t created, std::string_view action) : handle_(check(created, action)) {}
  Entity(Entity&& other) noexcept : handle_(std::exchange(other.handle_, 0)) {}
  Entity& operator=(Entity&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Entity() {
    if (handle_ != 0) dds_delete(handle_);
  }

  dds_entity_t get() const { return handle_; }

 private:
  dds_entity_t handle_ = 0;
};

using Qos = std::unique_ptr<dds_qos_t, decltype(&dds_delete_qos)>;
inline Qos make_qos() { return {dds_create_qos(), &dds_delete_qos}; }

/// Where one thread sleeps until any of its entities has news.
class WaitSet {
 public:
  explicit WaitSet(dds_entity_t participant);

  /// Until the entity is deleted. Its status must be read, or `wait` keeps returning at once.
  void add(dds_entity_t entity, std::uint32_t status_mask);
  void wait(std::chrono::nanoseconds timeout);

 private:
  Entity set_;
};

}  // namespace tensorbus::bridge
