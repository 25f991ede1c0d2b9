#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "lib/core/error.h"
#include "lib/core/files.h"

namespace lockstep {

/// The exclusive right to write in a folder, held through one lock file. flock() alone is not enough on a cluster: some
/// file systems lock only within a host, and others keep the lock of a dead host. So the holder also rewrites a
/// heartbeat (its "signature") in the file every second, and a signature that has stopped changing is ignored.
class FolderLock {
 public:
  struct InUse : InputError {
    using InputError::InputError;
  };

  /// Throws InUse, which names the holder, if another job is using the folder. The check may take a few seconds.
  explicit FolderLock(const Path& file);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// Returns the process and host that signed the lock file, or an empty string if it is not signed.
  static std::string holder_of(const Path& file);
  const std::string& holder() const { return holder_; }

  /// Starts the thread that writes the heartbeat. Call it right after construction, or other jobs will conclude that
  /// the lock belongs to a dead job.
  void sign();
  /// Calls sign(), then waits until any job that locked the folder at the same moment has signed too. Returns true for
  /// only one of those jobs.
  bool sign_and_win();
  /// Throws an InputError if another job concluded that this one was dead and took the lock. Any thread may call it.
  void check_held() const;
  /// Stops the heartbeat and unlocks the folder. It must be the last call.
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
