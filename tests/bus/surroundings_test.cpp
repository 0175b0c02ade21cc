// Containers, users, the runtime folder, the descriptor limit, other versions.

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>

#include "bus/folder.hpp"
#include "support/bus_fixture.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::testing {
namespace {

namespace fs = std::filesystem;
using Surroundings = BusTest;

constexpr int namespaces = CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS;

bool can_make_containers() {
  return Child([](const Line&) { _exit(unshare(namespaces)); }).finish();
}

// With a /dev/shm of 64 MB, as Docker gives.
void in_container(const std::function<void()>& body) {
  ASSERT_EQ(unshare(namespaces), 0);
  ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
  ASSERT_EQ(mount("shm", "/dev/shm", "tmpfs", 0, "size=64m"), 0);
  EXPECT_TRUE(Child([&](const Line&) { body(); }).finish());
}

void become(uid_t user, gid_t extra_group) {
  ASSERT_TRUE(setgroups(1, &extra_group) == 0 && setgid(user) == 0 && setuid(user) == 0);
}

void publish_one(std::size_t bytes = 256) {
  Publisher publisher("t");
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  send_frame(publisher, 1, bytes);
}

void receive_one() {
  Subscriber subscriber("t");
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 1));
}

/// Leaves this process just `spare` free descriptors.
class DescriptorShortage {
 public:
  explicit DescriptorShortage(int spare) {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit low{128, before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    for (int fd = dup(2); fd >= 0; fd = dup(2)) taken_.push_back(fd);
    for (; spare > 0; --spare, taken_.pop_back()) close(taken_.back());
  }
  ~DescriptorShortage() {
    for (const int fd : taken_) close(fd);
    setrlimit(RLIMIT_NOFILE, &before_);
  }

 private:
  rlimit before_{};
  std::vector<int> taken_;
};

TEST_F(Surroundings, ContainersThatShareOnlyTheFolderPassMoreThanDevShmHolds) {
  if (!can_make_containers()) GTEST_SKIP() << "needs the right to make namespaces";
  Child writer([](const Line&) { in_container([] { publish_one(100 * mebibyte); }); });
  Child reader([](const Line&) { in_container(receive_one); });
  EXPECT_TRUE(writer.finish() && reader.finish());
}

TEST_F(Surroundings, ADeathInAnotherContainerIsSeen) {
  if (!can_make_containers()) GTEST_SKIP() << "needs the right to make namespaces";
  Child reader([](const Line& test) {
    in_container([&] {
      const Subscriber subscriber("t", {.delivery = Delivery::lossless});
      test.hear();
    });
  });
  Child writer([](const Line& test) {
    in_container([&] {
      Publisher publisher("t");
      ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
      for (int i = 0; i < 4; ++i) send_frame(publisher, 0);
      EXPECT_TRUE(throws<TimeoutError>([&] { send_frame(publisher, 0, 4, {.timeout = 0s}); },
                                       {"another container"}));
      test.say();
      send_frame(publisher, 0);
    });
  });
  writer.hear();
  reader.kill();
  EXPECT_TRUE(writer.finish());
}

TEST_F(Surroundings, AnotherUserIsToldWhyNotAndHowTo) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to act as other users";
  chmod(folder_.c_str(), 01777);
  Child owner([](const Line& test) {
    become(61001, 61001);
    const Publisher publisher("t");
    test.say();
    test.hear();
  });
  owner.hear();
  const auto is_refused = [] {
    EXPECT_TRUE(throws<Error>([] { Subscriber("t"); }, {"user 61001", "TENSORBUS_GROUP"}));
  };
  EXPECT_TRUE(Child([&](const Line&) {
                become(61002, 61002);
                is_refused();
              }).finish());
  is_refused();
}

TEST_F(Surroundings, MembersOfAGroupShareABusThatIsOpenedToIt) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to act as other users";
  chmod(folder_.c_str(), 01777);
  setenv("TENSORBUS_GROUP", "61000", 1);
  const auto as = [](uid_t user, gid_t group, const std::function<void()>& body) {
    return Child([=](const Line&) {
      become(user, group);
      umask(077);
      body();
    });
  };
  Child writer = as(61001, 61000, [] { publish_one(); });
  Child reader = as(61002, 61000, receive_one);
  EXPECT_TRUE(writer.finish() && reader.finish());
  EXPECT_TRUE(as(61003, 61003, [] {
                EXPECT_TRUE(throws<Error>([] { Subscriber("t"); }, {"61003", "member"}));
              }).finish());
  setenv("TENSORBUS_GROUP", "no such group", 1);
  EXPECT_TRUE(throws<Error>([] { Subscriber("t"); }, {"TENSORBUS_GROUP", "'no such group'"}));
}

TEST_F(Surroundings, AFolderThatOthersCouldWriteIsRefused) {
  const std::string folder = runtime_folder();
  chmod(folder.c_str(), 0777);
  EXPECT_TRUE(throws<Error>([] { Publisher("t"); }, {folder, "chmod 700"}));
  fs::remove(folder);
  fs::create_directory_symlink(folder_, folder);
  EXPECT_TRUE(throws<Error>([] { Publisher("t"); }, {folder, "not a folder"}));
}

TEST_F(Surroundings, DomainsAreApartAndStayInsideALongRuntimeFolder) {
  const std::string deep = folder_ + "/" + std::string(200, 'd') + "/not yet there";
  setenv("TENSORBUS_RUNTIME_DIR", deep.c_str(), 1);
  const Subscriber outside("t");
  setenv("TENSORBUS_DOMAIN", "../../x", 1);
  const Subscriber inside("t");
  EXPECT_EQ(Publisher("t").subscriber_count(), 1U);
  EXPECT_EQ(fs::canonical(runtime_folder()).parent_path(), fs::canonical(deep));
}

TEST_F(Surroundings, ADeletedFolderBreaksNoLinkAndPeersMeetAgain) {
  Subscriber old_reader("t");
  Publisher old_writer("t");
  fs::remove_all(folder_);
  send_frame(old_writer, 1);
  EXPECT_TRUE(is_frame(next(old_reader).tensor(), 1));
  const Subscriber new_reader("t");
  Publisher new_writer("t");
  EXPECT_TRUE(old_writer.wait_for_subscribers(2, patiently));
  EXPECT_TRUE(new_writer.wait_for_subscribers(2, patiently));
  EXPECT_TRUE(eventually([&] { return socket_files() == 4; }));
  EXPECT_EQ(old_writer.subscriber_count(), 2U);
}

TEST_F(Surroundings, APeerOfAnotherVersionIsNamedToTheNewcomer) {
  const auto address = detail::BusAddress::from_environment();
  {
    const auto future = detail::Folder(address).listen("s.9.whatever-comes-then.t");
    EXPECT_TRUE(throws<Error>([] { Publisher("t"); },
                              {"version 9", "version 2", "'t'", std::to_string(getpid())}));
    EXPECT_FALSE(topics().at(0).subscribers.at(0).responding);
  }
  EXPECT_EQ(Publisher("t").subscriber_count(), 0U);
  EXPECT_EQ(socket_files(), 0U);
}

// UBSan opens a pipe to check a pointer, so it cannot work at the limit.
#ifndef __SANITIZE_ADDRESS__
TEST_F(Surroundings, AtTheDescriptorLimitEachStepOfJoiningSaysSo) {
  const Subscriber existing("t");
  int spare = 0;
  for (bool has_joined = false; !has_joined; ++spare) {
    const DescriptorShortage shortage(spare);
    try {
      const Publisher publisher("t");
      EXPECT_EQ(publisher.subscriber_count(), 1U);
      has_joined = true;
    } catch (const Error& error) {
      ASSERT_TRUE(mentions(error.what(), {"128 file descriptors", "ulimit -n"}));
    }
  }
  EXPECT_GT(spare, 3);
  EXPECT_EQ(socket_files(), 1U);
}

TEST_F(Surroundings, ASubscriberIsToldThatAPublisherIsAtItsDescriptorLimit) {
  Child writer([](const Line& test) {
    const Publisher publisher("t");
    const DescriptorShortage shortage(0);
    test.say();
    test.hear();
  });
  writer.hear();
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(
        throws<Error>([] { Subscriber("t"); }, {std::to_string(writer.pid()), "ulimit -n"}));
  }
}

TEST_F(Surroundings, AReaderAtTheDescriptorLimitIsToldAndLosesNothing) {
  Child writer([](const Line& test) {
    test.hear();
    Publisher publisher("t");
    send_frame(publisher, 0);
    test.say();
    test.hear();
    send_frame(publisher, 1, mebibyte);
    test.say();
  });
  Subscriber subscriber("t");
  // First the publisher's connection cannot be taken, and then its second segment.
  for (std::uint32_t i = 0; i < 2; ++i) {
    {
      const DescriptorShortage shortage(0);
      writer.say();
      writer.hear();
      EXPECT_TRUE(throws<Error>([&] { next(subscriber); }, {"ulimit -n"}));
    }
    std::optional<Message> message;
    while (!message) std::ignore = throws<Error>([&] { message = next(subscriber); });
    EXPECT_TRUE(is_frame(message->tensor(), i));
  }
  EXPECT_EQ(subscriber.dropped(), 0U);
}
#endif

}  // namespace
}  // namespace tensorbus::testing
