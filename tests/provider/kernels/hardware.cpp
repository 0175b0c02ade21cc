#include "hardware.cuh"

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <vector>

#include "launch_on_host.hpp"

namespace tensorbus::provider {
namespace {

using cuda_on_host::block;
using cuda_on_host::trap;

struct Copy {
  char* to;
  const void* from;  // null for zeros
  int bytes;
  int group;
};

struct GroupProduct {
  float (*decode)(unsigned short bits);
  float* sums;
  int count;
  unsigned long long left, right;
  int group;
};

struct Thread {
  std::vector<Copy> copies;
  int groups = 0;
  std::vector<GroupProduct> products;
  int product_groups = 0;
  void* way_out[5];
};

std::array<Thread, cuda_on_host::Block::most_threads> all_threads;
char* shared_start = nullptr;
bool is_rehearsal = true;
std::map<std::array<unsigned, 3>, std::vector<char>> shared_at_meeting;

Thread& self() { return all_threads[threadIdx.x]; }

void require_aligned(const void* address, int bytes) {
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) trap("uses a misaligned address");
}

char* end_of_shared_memory() {
  constexpr std::size_t bytes = std::size_t{256} << 10;
  static auto* const start =
      static_cast<char*>(mmap(nullptr, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static const int status = mprotect(start, bytes, PROT_READ | PROT_WRITE);
  if (status != 0) trap("finds no shared memory");
  return start + bytes;
}

/// `Count` elements lie in a register, and `decode(word, i)` gives one. A lane holds the word
/// `lane % 4` of row `lane / 4`, in each matrix of 8 rows of 16 bytes.
template <int Count, class Decode>
void multiply(float* c, const unsigned* a, const unsigned* b, Decode decode) {
  struct Lane {
    float* c;
    const unsigned *a, *b;
  } mine{c, a, b};
  block.meet(~0U, mine, [&](Lane** lanes) {
    float left[16][8 * Count];
    float right[8][8 * Count];
    for (int lane = 0; lane < 32; ++lane) {
      if (lanes[lane] == nullptr) trap("uses the tensor cores without its whole warp");
      for (int i = 0; i < Count; ++i) {
        const int k = lane % 4 * Count + i;
        for (int r = 0; r < 4; ++r)
          left[lane / 4 + r % 2 * 8][k + r / 2 * 4 * Count] = decode(lanes[lane]->a[r], i);
        for (int r = 0; r < 2; ++r)
          right[lane / 4][k + r * 4 * Count] = decode(lanes[lane]->b[r], i);
      }
    }
    for (int lane = 0; lane < 32; ++lane) {
      for (int r = 0; r < 4; ++r) {
        float sum = lanes[lane]->c[r];
        for (int k = 0; k < 8 * Count; ++k)
          sum += left[lane / 4 + r / 2 * 8][k] * right[lane % 4 * 2 + r % 2][k];
        lanes[lane]->c[r] = sum;
      }
    }
  });
}

/// A thread has the sums of two of the 64 lines on the left with a quarter of those on the right.
void multiply(const GroupProduct& product) {
  const auto line = [&](unsigned long long first, unsigned number) {
    std::array<float, 16> values{};
    for (unsigned k = 0; k < 16; ++k) {
      const std::size_t byte = first * 16 + number * 128 + k * 2;
      unsigned short bits = 0;
      std::memcpy(&bits, shared_start + (byte ^ byte / 128 % 8 * 16), sizeof bits);
      values[k] = product.decode(bits);
    }
    return values;
  };
  const unsigned upper = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
  const std::array left{line(product.left, upper), line(product.left, upper + 8)};
  for (int i = 0; i < product.count / 2; ++i) {
    const auto right = line(product.right, i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2);
    for (int half = 0; half < 2; ++half) {
      float& sum = product.sums[i / 2 * 4 + half * 2 + i % 2];
      sum = std::inner_product(right.begin(), right.end(), left[half].begin(), sum);
    }
  }
}

[[gnu::noinline]] void run_thread(void (*kernel)(Arguments), const Arguments& arguments) {
  if (__builtin_setjmp(self().way_out) == 0) kernel(arguments);
}

}  // namespace

void launch_on_host(void (*kernel)(Arguments), std::array<unsigned, 3> grid, unsigned threads,
                    unsigned shared_bytes, const Arguments& arguments) {
  std::uint64_t started = 0;
  const auto thread = [&] {
    if (started++ % threads == 0) {
      shared_start = end_of_shared_memory() - (shared_bytes + 15) / 16 * 16;
      std::memset(shared_start, 0xFF, shared_bytes);
    }
    run_thread(kernel, arguments);
    if (!self().copies.empty() || !self().products.empty()) trap("ends with work in flight");
  };
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  is_rehearsal = true;
  cuda_on_host::launch({grid[0], grid[1], grid[2]}, threads, thread);
  if (shared_at_meeting.empty()) return;
  is_rehearsal = false;
  cuda_on_host::launch({grid[0], grid[1], grid[2]}, threads, thread);
  shared_at_meeting.clear();
}

float widen(Half x) { return __half2float({x.bits}); }
Half to_half(float x) { return {__float2half_rn(x).bits}; }
BFloat to_bfloat(float x) { return {__float2bfloat16_rn(x).bits}; }

void prefetch(const char* start, unsigned bytes) {
  require_aligned(start, 16);
  if (bytes == 0 || bytes % 16 != 0) trap("prefetches a size that the GPU refuses");
  [[maybe_unused]] const volatile char last = start[bytes - 1];
}

char* shared_memory() { return shared_start; }

void start_copy(char* to, const void* from, int bytes, bool wanted) {
  require_aligned(to, bytes);
  require_aligned(from, bytes);
  std::memset(to, 0xFF, bytes);
  self().copies.push_back({to, wanted ? from : nullptr, bytes, self().groups});
}

void end_copy_group() { ++self().groups; }

void await_copies(int latest) {
  std::erase_if(self().copies, [&](const Copy& copy) {
    if (copy.group >= self().groups - latest) return false;
    copy.from != nullptr ? std::memcpy(copy.to, copy.from, copy.bytes)
                         : std::memset(copy.to, 0, copy.bytes);
    return true;
  });
}

void load_matrices(unsigned* to, const char* row, bool transposed) {
  require_aligned(row, 16);
  struct Lane {
    unsigned* to;
    const std::uint16_t* row;
  } mine{to, reinterpret_cast<const std::uint16_t*>(row)};
  block.meet(~0U, mine, [&](Lane** lanes) {
    for (int lane = 0; lane < 32; ++lane) {
      for (int matrix = 0; matrix < 4; ++matrix) {
        const auto element = [&](int y, int x) -> unsigned {
          return transposed ? lanes[matrix * 8 + x]->row[y] : lanes[matrix * 8 + y]->row[x];
        };
        lanes[lane]->to[matrix] =
            element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
      }
    }
  });
}

void multiply_add(Half, float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
  multiply<2>(c, a, b, [](unsigned word, int i) {
    return __half2float({static_cast<unsigned short>(word >> 16 * i)});
  });
}

void multiply_add(BFloat, float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
  multiply<2>(c, a, b, [](unsigned word, int i) { return __uint_as_float(word >> 16 * i << 16); });
}

void multiply_add(float, float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
  multiply<1>(c, a, b, [](unsigned word, int) {
    return __builtin_isnan(__uint_as_float(word)) ? __uint_as_float(word)
                                                  : __uint_as_float((word + 0x1000) & ~0x1FFFU);
  });
}

void meet_cluster() {
  __syncthreads();
  if (!is_rehearsal) return;
  shared_at_meeting.try_emplace({blockIdx.x, blockIdx.y, blockIdx.z}, shared_start,
                                end_of_shared_memory());
  __builtin_longjmp(self().way_out, 1);
}

const float* in_block(unsigned rank, const float* own) {
  const std::vector<char>& theirs = shared_at_meeting.at({blockIdx.x, rank, blockIdx.z});
  return reinterpret_cast<const float*>(
      &theirs.at(reinterpret_cast<const char*>(own) - shared_start));
}

unsigned long long describe_lines(const char* first) {
  if ((first - shared_start) % 1024 >= 128) trap("has swizzled lines that start askew");
  return (first - shared_start) / 16;
}

void start_group_product(Half, float* sums, int count, unsigned long long left,
                         unsigned long long right) {
  self().products.push_back({[](unsigned short bits) { return __half2float({bits}); }, sums, count,
                             left, right, self().product_groups});
}

void start_group_product(BFloat, float* sums, int count, unsigned long long left,
                         unsigned long long right) {
  self().products.push_back({[](unsigned short bits) { return __bfloat162float({bits}); }, sums,
                             count, left, right, self().product_groups});
}

void end_group_products() { ++self().product_groups; }

void await_group_products(int latest) {
  std::erase_if(self().products, [&](const GroupProduct& product) {
    if (product.group >= self().product_groups - latest) return false;
    multiply(product);
    return true;
  });
}

}  // namespace tensorbus::provider
