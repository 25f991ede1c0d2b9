#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "lib/core/error.h"
#include "lib/core/files.h"

namespace lockstep {

/// The sole right to write in a folder, by way of one file. A lock alone will not do on a cluster: some file systems
/// lock only within a host, and others keep the lock of a dead one. So the holder also signs the file anew every
/// second, and a signature that has stopped changing counts for nothing.
class FolderLock {
 public:
  struct InUse : InputError {
    using InputError::InputError;
  };

  /// Throws InUse, which names the holder, if the folder is in use. It may take a few seconds to tell.
  explicit FolderLock(const Path& file);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// Who has signed that file; empty if nobody has.
  static std::string holder_of(const Path& file);
  const std::string& holder() const { return holder_; }

  /// Call it at once, or others take the claim for that of a dead job.
  void sign();
  /// Signs, and waits for any job that has claimed the folder in the same moment to sign too. True for one of them.
  bool sign_and_win();
  /// Throws if another job has taken this one for dead. Any thread may call.
  void check_held() const;
  /// The last call.
  void release();

 private:
  bool is_held() const;
  void write_signature(int64_t count);

  Path path_;
  std::optional<File> file_;
  std::string holder_;
  std::jthread signer_;
};

}  // namespace lockstep
