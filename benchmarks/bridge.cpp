// One end of a link, for suites/bridge.py. A writer sends a frame for each line of its input, and a
// reader prints the nanoseconds that each frame took. The frame is in memory before the clock
// starts.

#include <chrono>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <string>
#include <thread>

#include "ros/bridge/node.hpp"
#include "ros/decode.hpp"
#include "ros/encode.hpp"
#include "tensorbus/memory.hpp"
#include "tensorbus/subscriber.hpp"

namespace {

using namespace tensorbus;
using namespace std::chrono_literals;

constexpr ros::Type type = ros::Type::tensors;
constexpr bridge::Service service{.depth = 10};

std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void say(std::int64_t number) { std::cout << number << '\n' << std::flush; }

bool is_asked() {
  std::string line;
  return static_cast<bool>(std::getline(std::cin, line));
}

void fill(const Tensor& frame) { std::memset(frame.mutable_data(), 0x5A, frame.nbytes()); }

void write_to_bus(const Dims& shape) {
  Publisher publisher("frames");
  publisher.wait_for_subscribers(1);
  for (say(0); is_asked();) {
    Loan loan = publisher.loan(shape, dtypes::uint8);
    fill(loan.tensor());
    loan.set_stamp_ns(now_ns());
    loan.publish();
  }
}

void read_from_bus() {
  Subscriber subscriber("frames");
  while (true) {
    const std::int64_t start = subscriber.receive()->stamp_ns();
    say(now_ns() - start);
  }
}

// The least that Cyclone can do: no generated type, and one copy on either side.
void write_to_dds(bridge::Node& node, const Dims& shape) {
  bridge::Writer writer(node.participant(), "frames", ros::info(type), service);
  while (writer.readers().empty()) std::this_thread::sleep_for(10ms);
  ros::Sample sample;
  sample.tensors.push_back({"tensor", allocate(shape, dtypes::uint8)});
  for (say(0); is_asked();) {
    fill(sample.tensors.front().tensor);
    sample.stamp_ns = now_ns();
    writer.write(ros::encode(type, sample, {.padded = true}));
  }
}

void read_from_dds(bridge::Node& node) {
  bridge::Reader reader(node.participant(), "frames", ros::info(type), service);
  bridge::WaitSet wait_set(node.participant());
  wait_set.add(reader.get(), DDS_DATA_AVAILABLE_STATUS);
  while (true) {
    wait_set.wait(1s);
    while (const auto taken = reader.take()) {
      const std::int64_t start = *ros::decode(type, taken->sample.bytes()).stamp_ns;
      say(now_ns() - start);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fprintf(stderr, "usage: %s ROLE BYTES [PEER]; `./dev bench bridge` runs it\n", argv[0]);
    return 2;
  }
  const std::string role = argv[1];
  const Dims shape{std::stoll(argv[2])};
  if (role.starts_with("bus")) {
    role == "bus-writer" ? write_to_bus(shape) : read_from_bus();
    return 0;
  }
  const bridge::Network network({.peers = {argv + 3, argv + argc}});
  bridge::Node node("/bare", network, {}, [](std::string_view line) { std::cerr << line << '\n'; });
  role == "dds-writer" ? write_to_dds(node, shape) : read_from_dds(node);
}
