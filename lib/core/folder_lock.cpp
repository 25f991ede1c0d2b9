#include "lib/core/folder_lock.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "lib/core/error.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/core/worker.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr auto kBetweenSignatures = 1s;
constexpr auto kDeadAfter = 5s;
constexpr auto kBetweenLooks = 100ms;

/// The text of the lock file: "process 12 on HOST", the SLURM job if there is one, and a counter on a second line.
struct Signature {
  std::string text;

  std::string holder() const { return text.substr(0, text.find('\n')); }
  bool is_of_this_host() const { return (holder() + ",").find(" on " + host_name() + ",") != std::string::npos; }
  bool is_known_dead() const {
    constexpr size_t kStart = std::string_view("process ").size();
    if (text.size() < kStart || !is_of_this_host()) return text.empty();
    const auto process = parse_integer(text.substr(kStart, text.find(' ', kStart) - kStart));
    return process && ::kill(static_cast<pid_t>(*process), 0) != 0 && errno == ESRCH;
  }
};

// The file is reopened for each read, which makes NFS ask its server instead of using its cache.
Signature read_signature(const Path& path) {
  std::string text(1024, '\0');
  text.resize(File(path, File::Mode::update).read_some(writable_bytes_of(text)));
  return {text};
}

}  // namespace

FolderLock::FolderLock(const Path& file) : path_(file), file_(std::in_place, file, File::Mode::update) {
  const auto job = environment_variable("SLURM_JOB_ID");
  holder_ = fmt::format("process {} on {}{}", getpid(), host_name(), job ? ", SLURM job " + *job : "");

  const Signature first = read_signature(path_);
  const auto refuse = [&](const Signature& signature) {
    throw InUse(fmt::format("another job is running in {}{}; wait for it or choose another -o",
                            path_.parent_path().string(),
                            signature.text.empty() ? "" : " (" + signature.holder() + ")"));
  };
  for (auto waited = 0ms; waited < kDeadAfter; waited += kBetweenLooks) {
    const Signature now = read_signature(path_);
    if (now.is_known_dead() && file_->try_lock()) return;
    if (now.text != first.text && !now.text.empty()) refuse(now);
    std::this_thread::sleep_for(kBetweenLooks);
  }
  if (file_->try_lock()) return;
  if (first.text.empty() || first.is_of_this_host()) refuse(first);  // The holder exists, though it may be suspended.
  std::filesystem::remove(path_);
  if (!file_.emplace(path_, File::Mode::update).try_lock()) refuse(read_signature(path_));
}

FolderLock::~FolderLock() { release(); }

std::string FolderLock::holder_of(const Path& file) { return exists(file) ? Signature{read_file(file)}.holder() : ""; }

void FolderLock::sign() {
  if (::ftruncate(file_.value().descriptor(), 0) != 0) fail("cannot write {}", path_.string());
  write_signature(0);
  signer_ = std::jthread([this](const std::stop_token& stop) {
    for (int64_t count = 1; sleep_unless_stopped(stop, kBetweenSignatures) && is_held(); ++count) {
      try {
        write_signature(count);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next real write reports a bad disk.
      }
    }
  });
}

bool FolderLock::sign_and_win() {
  sign();
  std::this_thread::sleep_for(kBetweenSignatures);
  return is_held();
}

void FolderLock::write_signature(int64_t count) {
  file_.value().write_at(0, bytes_of(fmt::format("{}\n{}\n", holder_, count)));
  file_.value().sync();
}

bool FolderLock::is_held() const {
  try {
    return read_file(path_).starts_with(holder_ + "\n");
  } catch (const std::exception&) {
    return true;  // There is no evidence that another job holds the lock.
  }
}

void FolderLock::check_held() const {
  if (is_held()) return;
  bad_input("another job has taken over {}, so this job stops writing there", path_.parent_path().string());
}

void FolderLock::release() {
  if (signer_.joinable()) {
    signer_ = {};
    if (file_ && is_held()) [[maybe_unused]]
      const int status = ::ftruncate(file_->descriptor(), 0);
  }
  file_.reset();
}

}  // namespace lockstep
