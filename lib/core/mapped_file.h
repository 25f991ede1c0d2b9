#pragma once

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
  void* start_ = nullptr;
  size_t size_ = 0;
};

}  // namespace lockstep
