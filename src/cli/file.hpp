#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

/// Fewer than `size` bytes only at the end of the file.
inline std::size_t read_some(std::FILE* file, void* data, std::size_t size) {
  const std::size_t count = size > 0 ? std::fread(data, 1, size, file) : 0;
  if (std::ferror(file)) detail::fail<Error>(std::strerror(errno));
  return count;
}

/// Puts "cannot `verb` 'path': " before the message of any `Error`.
template <class Action>
auto naming_the_file(const char* verb, const std::string& path, Action action) {
  try {
    return action();
  } catch (const Error& cause) {
    detail::fail<Error>("cannot ", verb, ' ', detail::quote(path), ": ", cause.what());
  }
}

}  // namespace tensorbus::cli
