// Lets the Python tests compare the encodings with those of other libraries.
//
//   ros_transcode TYPE                              prints its names, hash and schema
//   ros_transcode FROM TO [bgr] [padded] [big]      converts the message on standard input
//
// TO may be `natural`, which prints the type's name and a line break first.

#include <algorithm>
#include <iostream>
#include <iterator>

#include "ros/samples.hpp"

int main(int argc, char** argv) try {
  using namespace tensorbus::ros;
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  const Type from = find_type(arguments.at(0)).value();
  if (arguments.size() == 1) {
    std::cout << info(from).name << '\n' << info(from).dds_name << '\n' << info(from).hash << '\n';
    std::cout << schema(from);
    return 0;
  }
  const auto has = [&](std::string_view flag) { return std::ranges::count(arguments, flag) > 0; };
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const Sample sample = to_sample(decode(from, std::as_bytes(std::span(input))));
  const Type to = has("natural") ? natural_type(sample) : find_type(arguments[1]).value();
  if (has("natural")) std::cout << info(to).name << '\n';

  const Encoded encoded = encode(to, sample, {has("bgr"), has("padded"), has("big")});
  std::string output(encoded.size(), '?');
  constexpr std::size_t fragment = 7;  // As a transport asks for it: across the pieces' bounds.
  for (std::size_t at = 0; at < output.size(); at += fragment) {
    const auto rest = std::as_writable_bytes(std::span(output)).subspan(at);
    encoded.write_to(rest.first(std::min(fragment, rest.size())), at);
  }
  std::cout << output;
} catch (const tensorbus::ros::DecodeError& error) {
  std::cerr << "DecodeError: " << error.what();
  return 1;
} catch (const tensorbus::ros::EncodeError& error) {
  std::cerr << "EncodeError: " << error.what();
  return 1;
}
