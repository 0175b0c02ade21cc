#include "ros/mcap/compression.hpp"

#include <lz4frame.h>
#include <zstd.h>

#include <algorithm>
#include <thread>

#include "tensor/text.hpp"

namespace tensorbus::mcap {
namespace {

using detail::fail;

template <auto Free>
struct Freer {
  void operator()(auto* context) const { Free(context); }
};

template <class Exception>
std::size_t checked_zstd(std::size_t result) {
  if (ZSTD_isError(result)) fail<Exception>("zstd says: ", ZSTD_getErrorName(result));
  return result;
}

template <class Exception>
std::size_t checked_lz4(std::size_t result) {
  if (LZ4F_isError(result)) fail<Exception>("lz4 says: ", LZ4F_getErrorName(result));
  return result;
}

std::span<std::byte> with_room(Buffer& buffer, std::size_t size) {
  if (buffer.size() < size) buffer = Buffer(size);
  return buffer.bytes();
}

class ZstdCompressor final : public Compressor {
 public:
  ZstdCompressor() : context_(ZSTD_createCCtx()) {
    if (!context_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
    // Threads share a large frame. A library that was built without them refuses, and uses one.
    const int threads = std::min(4, static_cast<int>(std::thread::hardware_concurrency()));
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_nbWorkers, threads > 1 ? threads : 0);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_jobSize, 1 << 20);
  }

  Bytes compress(std::span<const Bytes> pieces, std::size_t size) override {
    const std::span<std::byte> room = with_room(output_, ZSTD_compressBound(size));
    ZSTD_outBuffer out{room.data(), room.size(), 0};
    const auto feed = [&](ZSTD_inBuffer& in, ZSTD_EndDirective end) {
      return checked_zstd<Error>(ZSTD_compressStream2(context_.get(), &out, &in, end));
    };
    // Some readers need the size in the frame's header.
    checked_zstd<Error>(ZSTD_CCtx_setPledgedSrcSize(context_.get(), size));
    for (const Bytes piece : pieces) {
      for (ZSTD_inBuffer in{piece.data(), piece.size(), 0}; in.pos < in.size;) {
        feed(in, ZSTD_e_continue);
      }
    }
    for (ZSTD_inBuffer nothing{}; feed(nothing, ZSTD_e_end) > 0;) continue;
    return room.first(out.pos);
  }

 private:
  std::unique_ptr<ZSTD_CCtx, Freer<ZSTD_freeCCtx>> context_;
  Buffer output_;
};

class Lz4Compressor final : public Compressor {
 public:
  Lz4Compressor() {
    LZ4F_cctx* context = nullptr;
    checked_lz4<Error>(LZ4F_createCompressionContext(&context, LZ4F_VERSION));
    context_.reset(context);
  }

  Bytes compress(std::span<const Bytes> pieces, std::size_t size) override {
    LZ4F_preferences_t settings{};
    settings.frameInfo.blockMode = LZ4F_blockIndependent;  // Go's reader takes no others.
    settings.frameInfo.blockSizeID = LZ4F_max1MB;          // Blocks of 64 KiB are slow on noise.
    settings.frameInfo.contentSize = size;
    // Each call wants room for its worst case, which counts a whole block more.
    const std::span<std::byte> room =
        with_room(output_, LZ4F_HEADER_SIZE_MAX + LZ4F_compressBound(size, &settings) +
                               2 * LZ4F_compressBound(1, &settings));
    std::span<std::byte> rest = room;
    const auto advance = [&](std::size_t result) {
      rest = rest.subspan(checked_lz4<Error>(result));
    };
    advance(LZ4F_compressBegin(context_.get(), rest.data(), rest.size(), &settings));
    for (const Bytes piece : pieces) {
      advance(LZ4F_compressUpdate(context_.get(), rest.data(), rest.size(), piece.data(),
                                  piece.size(), nullptr));
    }
    advance(LZ4F_compressEnd(context_.get(), rest.data(), rest.size(), nullptr));
    return room.first(room.size() - rest.size());
  }

 private:
  std::unique_ptr<LZ4F_cctx, Freer<LZ4F_freeCompressionContext>> context_;
  Buffer output_;
};

class ZstdDecompressor final : public Decompressor {
 public:
  explicit ZstdDecompressor(Bytes input) : Decompressor(input), context_(ZSTD_createDCtx()) {
    if (!context_) throw std::bad_alloc();
  }

 private:
  Step step(Bytes input, std::span<std::byte> output) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const std::size_t left =
        checked_zstd<Damaged>(ZSTD_decompressStream(context_.get(), &out, &in));
    return {in.pos, out.pos, left == 0};
  }

  std::unique_ptr<ZSTD_DCtx, Freer<ZSTD_freeDCtx>> context_;
};

class Lz4Decompressor final : public Decompressor {
 public:
  explicit Lz4Decompressor(Bytes input) : Decompressor(input) {
    LZ4F_dctx* context = nullptr;
    checked_lz4<Error>(LZ4F_createDecompressionContext(&context, LZ4F_VERSION));
    context_.reset(context);
  }

 private:
  Step step(Bytes input, std::span<std::byte> output) override {
    std::size_t taken = input.size();
    std::size_t given = output.size();
    const std::size_t left = checked_lz4<Damaged>(
        LZ4F_decompress(context_.get(), output.data(), &given, input.data(), &taken, nullptr));
    return {taken, given, left == 0};
  }

  std::unique_ptr<LZ4F_dctx, Freer<LZ4F_freeDecompressionContext>> context_;
};

}  // namespace

std::unique_ptr<Compressor> Compressor::make(std::string_view name) {
  if (name == "zstd") return std::make_unique<ZstdCompressor>();
  if (name == "lz4") return std::make_unique<Lz4Compressor>();
  if (!name.empty()) fail<ArgumentError>(detail::quote(name), " is no compression of MCAP");
  return {};
}

std::unique_ptr<Decompressor> Decompressor::make(std::string_view name, Bytes input) {
  if (name == "zstd") return std::make_unique<ZstdDecompressor>(input);
  if (name == "lz4") return std::make_unique<Lz4Decompressor>(input);
  fail<Damaged>("its compression is ", detail::quote(name), ", not zstd or lz4");
}

std::size_t Decompressor::read_some(std::span<std::byte> output) {
  std::size_t done = 0;
  while (done < output.size() && !(input_.empty() && frame_ended_)) {
    const auto [taken, given, frame_ended] = step(input_, output.subspan(done));
    if (taken == 0 && given == 0 && !frame_ended) throw Damaged("its compressed data is cut off");
    input_ = input_.subspan(taken);
    done += given;
    frame_ended_ = frame_ended;
  }
  return done;
}

void Decompressor::read(std::span<std::byte> output) {
  if (read_some(output) < output.size()) throw Damaged("it decompresses to less than it declares");
}

void Decompressor::finish() {
  std::byte more{};
  if (read_some({&more, 1}) > 0) throw Damaged("it decompresses to more than it declares");
}

std::optional<Buffer> decompress_message(Bytes message, std::size_t limit) {
  if (message.size() < 4 || FieldReader(message).get<std::uint32_t>() != ZSTD_MAGICNUMBER)
    return {};
  const std::size_t size = ZSTD_getFrameContentSize(message.data(), message.size());
  if (size > limit) {
    fail<Damaged>("it is compressed, and declares no size, or more than the limit of ",
                  detail::format_bytes(limit));
  }
  Buffer plain(size);
  ZstdDecompressor decompressor(message);
  decompressor.read(plain.bytes());
  decompressor.finish();
  return plain;
}

}  // namespace tensorbus::mcap
