// A peer that breaks the protocol is named and cut off, and the others go on.

#include <sys/mman.h>

#include <cstring>

#include "bus/control.hpp"
#include "bus/folder.hpp"
#include "memory/shared_file.hpp"
#include "support/bus_fixture.hpp"

namespace tensorbus::testing {
namespace {

using namespace detail;

/// A publisher made by hand, linked to the one subscriber there is.
struct Impostor {
  Impostor() {
    send_packet(socket, write_control(Hello{.pool_limit = mebibyte}),
                {bell.second.get(), ring.descriptor().get()});
  }

  void announce(int fd, std::uint64_t size) const {
    send_packet(socket, write_control(SegmentAdded{0, size}), {fd});
  }

  void send_uint32(std::uint64_t count, std::uint64_t offset, std::uint64_t places = 1,
                   std::string_view frame_id = "") {
    std::string envelope;
    WireWriter wire(envelope);
    wire.number(0).number(0).text(frame_id).number(places);
    for (std::uint64_t place = 0; place < places; ++place) wire.number(0).number(offset);
    wire.number(1).text("x").number(1).number(32).number(2).number(1).number(count);
    writer.count_offered();
    if (writer.push(0, 0, envelope)) ring_bell(bell.first);
  }

  BusAddress address = BusAddress::from_environment();
  Folder::Listed subscriber = Folder(address).list("t").at(0);
  Descriptor socket = Folder(address).connect(subscriber.file_name).socket;
  std::pair<Descriptor, Descriptor> bell = open_socket_pair();
  SharedFile ring =
      SharedFile::create("ring", subscriber.name.ring.bytes(), SharedFile::Writers::everyone);
  RingWriter writer{ring.data(), subscriber.name.ring};
  SharedFile segment = SharedFile::create("segment", 4096, SharedFile::Writers::creator);
};

class BadPeers : public BusTest {
 protected:
  void expect_error(const std::function<void(Impostor&)>& misdeed, std::string_view cause) {
    Subscriber subscriber("t");
    Impostor impostor;
    misdeed(impostor);
    EXPECT_TRUE(throws<Error>([&] { next(subscriber); }, {cause}));
    Publisher honest("t");
    send_frame(honest, 1);
    EXPECT_TRUE(is_frame(next(subscriber).tensor(), 1));
  }
};

TEST_F(BadPeers, TheImpostorItselfIsUnderstood) {
  Subscriber subscriber("t");
  Impostor impostor;
  impostor.announce(impostor.segment.descriptor().get(), 4096);
  impostor.send_uint32(1023, 4);
  EXPECT_EQ(next(subscriber)["x"].size(), 1023);
}

TEST_F(BadPeers, ATensorMustLieWithinAnAnnouncedSegment) {
  const auto sending = [](std::uint64_t count, std::uint64_t offset) {
    return [=](Impostor& impostor) {
      impostor.announce(impostor.segment.descriptor().get(), 4096);
      impostor.send_uint32(count, offset);
    };
  };
  expect_error(sending(1024, 4), "ends outside");
  expect_error(sending(1, UINT64_MAX - 3), "starts outside");
  expect_error(sending(1, 2), "misaligned");
  expect_error(sending(std::uint64_t{1} << 62, 0), "overflows");
  expect_error([](Impostor& impostor) { impostor.send_uint32(1, 0); }, "never announced");
}

TEST_F(BadPeers, ADescriptionThatWasSeenBeforeSparesNoOtherCheck) {
  const auto expect_refusal = [](std::uint64_t offset, std::uint64_t places,
                                 std::string_view frame_id, std::string_view cause) {
    Subscriber subscriber("t");
    Impostor impostor;
    impostor.announce(impostor.segment.descriptor().get(), 4096);
    impostor.send_uint32(1023, 4);
    EXPECT_EQ(next(subscriber)["x"].size(), 1023);
    impostor.send_uint32(1023, offset, places, frame_id);
    EXPECT_TRUE(throws<Error>([&] { next(subscriber); }, {cause}));
  };
  expect_refusal(8, 1, "", "ends outside");
  expect_refusal(2, 1, "", "misaligned");
  expect_refusal(4, 2, "", "places");
  expect_refusal(4, 1, "\xFF", "UTF-8");
}

TEST_F(BadPeers, MemoryThatCouldGiveSigbusIsNotMapped) {
  expect_error(
      [](Impostor& impostor) {
        const Descriptor unsealed(memfd_create("unsealed", 0));
        ASSERT_EQ(ftruncate(unsealed.get(), 4096), 0);
        impostor.announce(unsealed.get(), 4096);
        impostor.send_uint32(1, 0);
      },
      "not sealed");
  expect_error(
      [](Impostor& impostor) {
        impostor.announce(impostor.segment.descriptor().get(), 8192);
        impostor.send_uint32(1, 4096);
      },
      "4096 bytes, not 8192");
}

TEST_F(BadPeers, NonsenseOnTheSocketOrInTheRingEndsOnlyThatLink) {
  expect_error([](Impostor& impostor) { send_packet(impostor.socket, "\x07 and so on"); },
               "version 7");
  expect_error(
      [](Impostor& impostor) {
        std::memset(impostor.ring.data(), 0xFF, impostor.ring.size());
        ring_bell(impostor.bell.first);
      },
      "cut off");
}

}  // namespace
}  // namespace tensorbus::testing
