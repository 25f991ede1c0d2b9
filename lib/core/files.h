#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lib/core/bytes.h"

namespace lockstep {

using Path = std::filesystem::path;

/// Whether an errno comes of the path that the user gave, rather than of a failing or full disk.
bool is_users_fault(int code);

/// An open file. Any number of threads may read or write at offsets. Every error names the file; those that
/// the user's choice of path caused are InputErrors.
class File {
 public:
  enum class Mode { read, create, update, append };

  File(Path path, Mode mode);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const Path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  int64_t size() const;

  /// Fills `out`, or throws an InputError if the file ends first.
  void read_at(int64_t offset, std::span<uint8_t> out) const;
  /// Reads on from the last such call, also in a pipe. Returns 0 at the end.
  size_t read_some(std::span<uint8_t> out);
  void write_at(int64_t offset, ByteView bytes);
  void write(ByteView bytes);
  void sync();

  /// Claims the file until it is closed or the process dies. False if another process has it; true where the
  /// file system cannot lock.
  bool try_lock();
  /// The same, but it waits for its turn.
  void lock();

 private:
  Path path_;
  int descriptor_;
};

/// A file that appears under its name whole and synced, or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  File& file() { return temporary_; }
  void commit();

 private:
  Path path_;
  File temporary_;
  bool committed_ = false;
};

/// Removes what killed AtomicFiles left in `folder`. Nothing may be writing there.
void remove_temporaries(const Path& folder);

std::string read_file(const Path& path, int64_t max_bytes = int64_t{1} << 40);
void write_atomically(const Path& path, std::string_view text);

/// Gives the contents of `from` a second name, atomically: a hard link where there are such, else a copy.
void link_or_copy(const Path& from, const Path& to);

void make_folders(const Path& path);

/// Throws an InputError now if a result could not be written to `path` later.
void check_writable(const Path& path);

}  // namespace lockstep
