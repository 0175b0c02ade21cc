// Writes sound inputs for the fuzzers to start from: fuzz_seeds MESSAGE_FOLDER MCAP_FOLDER

#include <filesystem>
#include <fstream>
#include <numeric>

#include "ros/recording.hpp"
#include "ros/samples.hpp"
#include "tensor/text.hpp"

namespace tensorbus::ros {
namespace {

using detail::concat;

Sample sample_of(const std::vector<TensorSpec>& specs) {
  Sample sample;
  for (const auto& [name, shape, dtype] : specs) {
    const Tensor tensor = heap_tensor(shape, dtype);
    auto* bytes = static_cast<std::uint8_t*>(tensor.mutable_data());
    std::iota(bytes, bytes + tensor.nbytes(), std::uint8_t{1});
    sample.tensors.push_back({name, tensor});
  }
  return sample;
}

std::vector<Sample> samples() {
  using namespace dtypes;
  return {
      sample_of({{"rgb16", {2, 2, 3}, uint16}}),
      sample_of({{"nv12", {3, 2}, uint8}}),
      sample_of({{"a", {2, 3, 1}, uint8}}),
      sample_of({{"32FC3", {2, 1, 3}, float32}}),
      sample_of({{"xyz", {2, 2, 3}, float32}, {"ring", {2, 2}, uint16}}),
      sample_of({{"t", {2, 2}, float64}, {"xyz", {2, 3}, float32}}),
      sample_of({{"boxes", {1, 4}, float32}, {"scores", {1}, float32}, {"labels", {1}, int64}})};
}

void write_messages(const std::string& folder) {
  int number = 0;
  for (const Sample& sample : samples()) {
    const Type own =
        natural_type(sample) == Type::detections ? Type::tensors : natural_type(sample);
    for (const Type type : {own, Type::tensors, sample.tensors.size() == 1 ? Type::tensor : own}) {
      const auto bytes = to_bytes(encode(type, sample, {.big_endian = ++number % 4 == 0}));
      std::ofstream(concat(folder, "/seed", number))
          .put(static_cast<char>(type))
          .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    }
  }
}

/// A checksum of 0 is not compared, so that what the fuzzer changes is read.
void clear_checksums(const std::string& path) {
  const mcap::File file = mcap::File::open(path);
  std::fstream out(path);
  for (std::uint64_t at = mcap::magic.size(); at < file.size() - mcap::magic.size();) {
    const mcap::Record record = mcap::record_at(file, at, file.size());
    if (record.op == mcap::Op::chunk || record.op == mcap::Op::footer) {
      const std::uint64_t before = mcap::prefix_bytes + (record.op == mcap::Op::chunk ? 24 : 16);
      out.seekp(static_cast<std::streamoff>(at + before)).write("\0\0\0\0", 4);
    }
    at = record.end();
  }
}

void write_files(const std::string& folder) {
  for (const char* compression : {"zstd", "lz4", ""}) {
    const std::string path = concat(folder, "/seed", compression);
    mcap::Writer file(path, {compression, true, 150});
    Recording recording(file, {"a"}, false);
    for (const std::uint64_t time : {1, 5, 3, 4, 9}) recording.add(0, samples().front(), time);
    file.finish();
    clear_checksums(path);
    const std::string cut = path + "_cut";
    std::filesystem::copy_file(path, cut, std::filesystem::copy_options::overwrite_existing);
    std::filesystem::resize_file(cut, file.size() * 6 / 10);
  }
}

}  // namespace
}  // namespace tensorbus::ros

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  tensorbus::ros::write_messages(argv[1]);
  tensorbus::ros::write_files(argv[2]);
}
