#pragma once

// A DDS type whose samples are their serialised bytes. Cyclone neither parses nor converts them.

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "ros/bridge/dds.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus::bridge {

/// One share of a serialised message, which starts with its encapsulation.
class RawSample {
 public:
  /// With room for `size` bytes, to be filled and then written to a topic of that `type`.
  RawSample(const ddsi_sertype* type, std::size_t size);
  /// Takes over a reference.
  explicit RawSample(ddsi_serdata* data) : data_(data) {}

  std::span<std::byte> bytes() const;
  /// Keeps `bytes` alive. It is shareable memory, which a publisher can send without a copy.
  const Ref<Storage>& storage() const;
  /// Of a received sample: its number among those of its writer, from 1.
  std::uint64_t sequence() const;

  ddsi_serdata* release() && { return data_.release(); }

 private:
  struct Unref {
    void operator()(ddsi_serdata* data) const;
  };
  std::unique_ptr<ddsi_serdata, Unref> data_;
};

class RawTopic {
 public:
  RawTopic(dds_entity_t participant, const std::string& name, const std::string& type_name);

  dds_entity_t get() const { return topic_.get(); }
  const ddsi_sertype* type() const { return type_; }

 private:
  ddsi_sertype* type_ = nullptr;  // The topic owns it.
  Entity topic_;
};

}  // namespace tensorbus::bridge
