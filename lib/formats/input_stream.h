#pragma once

#include <span>

#include "lib/core/files.h"

struct gzFile_s;

namespace lockstep {

/// Reads a file sequentially, decompressing it if it is gzipped.
class InputStream {
 public:
  explicit InputStream(Path path);
  ~InputStream();
  InputStream(const InputStream&) = delete;
  InputStream& operator=(const InputStream&) = delete;

  /// Fills `out` unless the file ends first, and returns the number of bytes read. A damaged or truncated gzip stream
  /// is an InputError.
  size_t read(std::span<uint8_t> out);

  const Path& path() const { return path_; }

 private:
  Path path_;
  gzFile_s* file_;
};

}  // namespace lockstep
