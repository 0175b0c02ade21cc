#pragma once

#include <filesystem>
#include <string>

#include "ros/bridge/dds.hpp"

namespace tensorbus::bridge {

/// DDS Security, as ROS 2 turns it on: by ROS_SECURITY_ENABLE, and an enclave of a keystore.
class Security {
 public:
  /// Throws `ArgumentError` if it is asked for and cannot be had. There is no permissive mode.
  Security();

  bool is_on() const { return !folder_.empty(); }
  const std::string& enclave() const { return enclave_; }
  void apply_to(dds_qos_t* participant) const;

 private:
  std::string enclave_ = "/";
  std::filesystem::path folder_;
};

}  // namespace tensorbus::bridge
