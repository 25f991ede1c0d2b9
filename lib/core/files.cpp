#include "lib/core/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <set>
#include <system_error>

#include "lib/core/error.h"

namespace lockstep {
namespace {

constexpr std::string_view kTemporarySuffix = ".lockstep-tmp";

[[noreturn]] void throw_file_error(std::string_view action, const Path& path, int code = errno) {
  const std::string message =
      fmt::format("cannot {} {}: {}", action, path.string(), std::system_category().message(code));
  if (is_users_fault(code)) throw InputError(message);
  if (code == ENOSPC || code == EDQUOT) throw OutOfDiskSpace(message);
  throw std::runtime_error(message);
}

int open_flags(File::Mode mode) {
  switch (mode) {
    case File::Mode::create:
      return O_WRONLY | O_CREAT | O_TRUNC;
    case File::Mode::update:
      return O_RDWR | O_CREAT;
    case File::Mode::append:
      return O_WRONLY | O_CREAT | O_APPEND;
    default:
      return O_RDONLY;
  }
}

template <class Call>
size_t transfer(std::string_view action, const Path& path, Call call) {
  while (true) {
    const ssize_t count = call();
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EINTR) throw_file_error(action, path);
  }
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : Path("."); }

Path temporary_name(const Path& path) {
  return folder_of(path) / fmt::format(".{}.{}{}", path.filename().string(), getpid(), kTemporarySuffix);
}

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) throw_file_error("write", to);
  File(folder_of(to), File::Mode::read).sync();
}

}  // namespace

bool is_users_fault(int code) {
  constexpr std::array kCodes{ENOENT, ENOTDIR, EISDIR, EACCES, EPERM, EROFS, EEXIST, ENAMETOOLONG, ELOOP};
  return std::ranges::count(kCodes, code) != 0;
}

File::File(Path path, Mode mode)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), open_flags(mode) | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw_file_error(mode == Mode::read ? "open" : "write", path_);
}

File::~File() { ::close(descriptor_); }

int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw_file_error("read", path_);
  if (S_ISDIR(status.st_mode)) throw_file_error("read", path_, EISDIR);
  return status.st_size;
}

void File::read_at(int64_t offset, std::span<uint8_t> out) const {
  while (!out.empty()) {
    const size_t count = transfer("read", path_, [&] { return ::pread(descriptor_, out.data(), out.size(), offset); });
    if (count == 0) bad_input("{} is truncated: it ends before byte {}", path_.string(), offset + out.size());
    out = out.subspan(count);
    offset += static_cast<int64_t>(count);
  }
}

size_t File::read_some(std::span<uint8_t> out) {
  return transfer("read", path_, [&] { return ::read(descriptor_, out.data(), out.size()); });
}

void File::write_at(int64_t offset, ByteView bytes) {
  while (!bytes.empty()) {
    const size_t count =
        transfer("write", path_, [&] { return ::pwrite(descriptor_, bytes.data(), bytes.size(), offset); });
    bytes = bytes.subspan(count);
    offset += static_cast<int64_t>(count);
  }
}

void File::write(ByteView bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(transfer("write", path_, [&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
  }
}

void File::sync() {
  // EINVAL: some file systems cannot sync a folder.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) throw_file_error("write", path_);
}

bool File::try_lock() { return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

void File::lock() {
  while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

AtomicFile::AtomicFile(const Path& path) : path_(path), temporary_(temporary_name(path), File::Mode::create) {}

AtomicFile::~AtomicFile() {
  if (!committed_) ::unlink(temporary_.path().c_str());
}

void AtomicFile::commit() {
  temporary_.sync();
  rename_durably(temporary_.path(), path_);
  committed_ = true;
}

void remove_temporaries(const Path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == kTemporarySuffix) std::filesystem::remove(entry.path());
  }
}

void remove_temporaries_of(std::span<const Path> files) {
  std::map<Path, std::set<std::string>> by_folder;
  for (const Path& file : files) by_folder[folder_of(file)].insert("." + file.filename().string());
  for (const auto& [folder, names] : by_folder) {
    std::error_code may_be_missing;
    for (const auto& entry : std::filesystem::directory_iterator(folder, may_be_missing)) {
      if (entry.path().extension() == kTemporarySuffix && names.contains(entry.path().stem().stem()))
        std::filesystem::remove(entry.path());
    }
  }
}

std::string read_file(const Path& path, int64_t max_bytes) {
  File file(path, File::Mode::read);
  const auto check_size = [&](int64_t size) {
    if (size > max_bytes) bad_input("{} is larger than the limit of {} bytes", path.string(), max_bytes);
  };
  check_size(file.size());
  std::string text(file.size(), '\0');
  if (!text.empty()) {
    file.read_at(0, writable_bytes_of(text));
    return text;
  }
  // Pipes and the files of /proc have no size.
  std::array<char, 4096> block{};
  while (const size_t count = file.read_some(writable_bytes_of(block))) {
    text.append(block.data(), count);
    check_size(std::ssize(text));
  }
  return text;
}

void write_atomically(const Path& path, std::string_view text) {
  // Renaming would replace /dev/stdout or a pipe itself.
  if (std::filesystem::is_other(path)) return File(path, File::Mode::append).write(bytes_of(text));
  AtomicFile out(std::filesystem::is_symlink(path) ? std::filesystem::weakly_canonical(path) : path);
  out.file().write(bytes_of(text));
  out.commit();
}

void link_or_copy(const Path& from, const Path& to) {
  const Path temporary = temporary_name(to);
  if (::link(from.c_str(), temporary.c_str()) != 0) return write_atomically(to, read_file(from));
  rename_durably(temporary, to);
  ::unlink(temporary.c_str());  // rename() keeps both names if `to` was already a link to this file.
}

void make_folders(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw_file_error("create the folder", path, error.value());
}

void check_writable(const Path& path) {
  if (std::filesystem::is_other(path)) return;
  if (std::filesystem::is_directory(path)) throw_file_error("write", path, EISDIR);
  if (::access(folder_of(path).c_str(), W_OK) != 0) throw_file_error("write", path);
}

}  // namespace lockstep
