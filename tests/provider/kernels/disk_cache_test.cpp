#include "runtime/disk_cache.hpp"

#include <fstream>
#include <thread>
#include <utility>

#include "gpu_fixture.hpp"

namespace tensorbus::provider {
namespace {

namespace fs = std::filesystem;

class Cache : public testing::Test {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(entries_), {}}; }
  static std::string failure_of(const std::string& folder) {
    try {
      return DiskCache(folder).problem();
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
  }

  TemporaryFolder folder_;
  std::string root_ = folder_.path() + "/my cache";
  fs::path entries_ = root_ + "/kernels";
};

TEST_F(Cache, OutlivesItsProcessAndIsPrivate) {
  const std::string binary("a\0b", 3);
  DiskCache(root_).store("key", binary);
  EXPECT_EQ(DiskCache(root_).find("key"), binary);
  EXPECT_EQ(DiskCache(root_).find("ke"), std::nullopt);
  EXPECT_EQ(fs::status(entries_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(files().at(0)).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Cache, AnyDamageCountsAsMissing) {
  DiskCache cache(root_);
  cache.store("key", "value");
  const fs::path file = files().at(0);
  for (std::streamoff at = 0; std::cmp_less(at, fs::file_size(file)); ++at) {
    std::fstream(file, std::ios::in | std::ios::out).seekp(at).put('#');
    EXPECT_EQ(cache.find("key"), std::nullopt) << at;
    cache.store("key", "value");
    fs::resize_file(file, at);
    EXPECT_EQ(cache.find("key"), std::nullopt) << at;
    cache.store("key", "value");
    ASSERT_EQ(cache.find("key"), "value");
  }
  fs::copy_file(file, entries_ / (digest_of("yek") + ".tbc"));
  EXPECT_EQ(cache.find("yek"), std::nullopt);
  fs::permissions(file, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST_F(Cache, DropsWhatWasUsedLongestAgoAndNothingOfTheUsers) {
  for (const char* key : {"a", "b", "c"}) DiskCache(root_).store(key, key);
  std::ofstream(entries_ / "notes.txt") << "mine";
  for (const fs::path& file : files())
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  {
    DiskCache small(root_, 2 * 4096);
    EXPECT_EQ(small.find("a"), "a");
    small.store("d", "d");
  }
  EXPECT_EQ(files().size(), 3U);
  EXPECT_TRUE(DiskCache(root_).find("a") && DiskCache(root_).find("d"));
  EXPECT_TRUE(fs::exists(entries_ / "notes.txt"));
}

TEST_F(Cache, AReaderNeverSeesHalfAnEntry) {
  DiskCache(root_).store("key", std::string(50'000, 'a'));
  const std::jthread writer([&] {
    for (int i = 0; i < 100; ++i) DiskCache(root_).store("key", std::string(50'000, "ab"[i % 2]));
  });
  for (int i = 0; i < 100; ++i)
    ASSERT_EQ(DiskCache(root_).find("key").value_or("").size(), 50'000U);
}

TEST_F(Cache, TheOptionOverrulesTheEnvironmentAndThatTheDefault) {
  const auto keeps_in = [&](const std::optional<std::string>& option, const std::string& place) {
    DiskCache(option).store("key", "value");
    return fs::remove_all(folder_.path() + place + "/kernels") == 2;
  };
  unsetenv("TENSORBUS_CACHE_DIR");
  unsetenv("XDG_CACHE_HOME");
  setenv("HOME", folder_.path().c_str(), 1);
  EXPECT_TRUE(keeps_in({}, "/.cache/tensorbus"));
  setenv("XDG_CACHE_HOME", (folder_.path() + "/x").c_str(), 1);
  EXPECT_TRUE(keeps_in({}, "/x/tensorbus"));
  setenv("TENSORBUS_CACHE_DIR", (folder_.path() + "/y").c_str(), 1);
  EXPECT_TRUE(keeps_in({}, "/y"));
  EXPECT_TRUE(keeps_in(folder_.path() + "/z", "/z"));
  EXPECT_FALSE(keeps_in("off", "/y"));
  EXPECT_FALSE(fs::exists("off"));
}

TEST_F(Cache, AFolderThatWasNamedMustBeUsable) {
  EXPECT_EQ(failure_of(root_), "");
  fs::permissions(entries_, fs::perms::all);
  EXPECT_NE(failure_of(root_).find("other users can write to it"), std::string::npos);
  std::ofstream(root_ + "/file") << "";
  EXPECT_NE(failure_of(root_ + "/file").find("Not a directory"), std::string::npos);

  unsetenv("TENSORBUS_CACHE_DIR");
  setenv("XDG_CACHE_HOME", (root_ + "/file").c_str(), 1);
  DiskCache by_default(std::nullopt);
  by_default.store("key", "value");
  EXPECT_NE(by_default.problem().find("Not a directory"), std::string::npos);
}

}  // namespace
}  // namespace tensorbus::provider
