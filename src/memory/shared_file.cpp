#include "memory/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {

SharedFile::SharedFile(int fd, std::size_t size, bool writable, Writers writers) : size_(size) {
  const NoFork no_fork;
  void* data = mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) fail_system(concat("map ", format_bytes(size), " of shared memory"));
  data_ = static_cast<std::byte*>(data);
  if (writers == Writers::everyone) {
    madvise(data, size, MADV_DONTFORK);
  } else if (writable) {
    make_private_in_children(data, size, fd);
  }
}

SharedFile SharedFile::create(const char* label, std::size_t size, Writers writers) {
  auto file =
      Descriptor::open([&] { return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
    fail_system(concat("create ", format_bytes(size), " of shared memory"));
  }
  SharedFile shared(file.get(), size, true, writers);
  shared.file_ = std::move(file);
  const int write_seal = writers == Writers::creator ? F_SEAL_FUTURE_WRITE : 0;
  if (fcntl(shared.file_.get(), F_ADD_SEALS,
            F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | write_seal) != 0) {
    fail_system("seal shared memory (Linux 5.1 or later is needed)");
  }
  return shared;
}

SharedFile SharedFile::map(const Descriptor& file, std::size_t size, Writers writers) {
  // The seal first: a size that is read before it proves nothing.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK)) throw Error("its shared memory is not sealed");
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_system("examine shared memory");
  if (size == 0 || static_cast<std::size_t>(status.st_size) != size) {
    fail<Error>("its shared memory has ", status.st_size, " bytes, not ", size);
  }
  return {file.get(), size, writers == Writers::everyone, writers};
}

SharedFile::SharedFile(SharedFile&& other) noexcept
    : file_(std::move(other.file_)),
      data_(std::exchange(other.data_, nullptr)),
      size_(other.size_),
      origin_(other.origin_) {}

SharedFile::~SharedFile() {
  if (!data_ || origin_.is_inherited()) return;
  const NoFork no_fork;
  forget_for_children(data_);
  munmap(data_, size_);
}

}  // namespace tensorbus::detail
