#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lib/core/bytes.h"

namespace lockstep {

using Path = std::filesystem::path;

/// Whether an errno is caused by the path that the user gave, rather than by a failing or full disk.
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
  /// Reads sequentially from where the previous read_some() stopped; this also works on a pipe. Returns the number of
  /// bytes read, which is 0 at the end of the file.
  size_t read_some(std::span<uint8_t> out);
  void write_at(int64_t offset, ByteView bytes);
  void write(ByteView bytes);
  void sync();

  /// Locks the file until it is closed or the process dies. Returns false if another process holds the lock, and true
  /// if the file system does not support locks.
  bool try_lock();
  /// Like try_lock(), but blocks until the lock is free.
  void lock();

 private:
  Path path_;
  int descriptor_;
};

/// A file that is written under a temporary name. It appears under its real name, complete and synced, only on
/// commit().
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

/// Removes the temporary files that AtomicFiles of killed processes left in `folder`. No process may be writing there.
void remove_temporaries(const Path& folder);
/// Removes only the temporary files of `files`, so other processes may be writing other files in the same folders.
void remove_temporaries_of(std::span<const Path> files);

std::string read_file(const Path& path, int64_t max_bytes = int64_t{1} << 40);
void write_atomically(const Path& path, std::string_view text);

/// Atomically makes `to` a hard link to `from`, or a copy if a hard link cannot be made.
void link_or_copy(const Path& from, const Path& to);

void make_folders(const Path& path);

/// Throws an InputError now if a result could not be written to `path` later.
void check_writable(const Path& path);

}  // namespace lockstep
