#pragma once

#include <cstdint>
#include <filesystem>

#include "tensorbus/message.hpp"

namespace tensorbus::cli {

/// Writes each tensor of each message to FOLDER/NUMBER_NAME.npy. The numbers go on from the highest
/// in the folder, so nothing is overwritten.
class Saver {
 public:
  explicit Saver(std::filesystem::path folder);

  void save(const Message& message);

 private:
  std::filesystem::path folder_;
  std::uint64_t next_ = 0;
};

}  // namespace tensorbus::cli
