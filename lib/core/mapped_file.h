#pragma once

#include <memory>

#include "lib/core/files.h"

namespace lockstep {

/// A read-only memory map of a file, for decoders that need all bytes in one piece. The system reads pages as they are
/// used and may drop them again, so the file can be larger than memory.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  ByteView bytes() const { return {static_cast<const uint8_t*>(start_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(start_), size_}; }

 private:
  const void* start_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const std::string> provided_;
};

/// While it exists, a MappedFile of `path` has these bytes and does not touch the file system. That lets one rank read
/// a file for all, although the code that opens the file knows of no ranks.
class ProvidedFile {
 public:
  ProvidedFile(Path path, std::string bytes);
  ~ProvidedFile();
  ProvidedFile(const ProvidedFile&) = delete;
  ProvidedFile& operator=(const ProvidedFile&) = delete;

  /// Returns null if no bytes are provided for that path.
  static std::shared_ptr<const std::string> find(const Path& path);

 private:
  Path path_;
};

}  // namespace lockstep
