#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "runtime/device.hpp"

namespace tensorbus::provider {

/// On the stand-in for CUDA, or on a real GPU: it depends on what the program is linked with.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    std::string problem;
    if (!find_devices(problem).empty()) return;
    if (std::getenv("TENSORBUS_REQUIRE_GPU") != nullptr) FAIL() << problem;
    GTEST_SKIP() << "needs a GPU: " << problem;
  }
};

class TemporaryFolder {
 public:
  TemporaryFolder() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }
  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "tensorbus-test-XXXXXX";
};

}  // namespace tensorbus::provider
