#include "lib/core/mapped_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>

#include "lib/core/error.h"

namespace lockstep {
namespace {

std::mutex provided_mutex;
std::map<Path, std::shared_ptr<const std::string>> provided_files;

}  // namespace

ProvidedFile::ProvidedFile(Path path, std::string bytes) : path_(std::move(path)) {
  const std::scoped_lock lock(provided_mutex);
  provided_files[path_] = std::make_shared<const std::string>(std::move(bytes));
}

ProvidedFile::~ProvidedFile() {
  const std::scoped_lock lock(provided_mutex);
  provided_files.erase(path_);
}

std::shared_ptr<const std::string> ProvidedFile::find(const Path& path) {
  const std::scoped_lock lock(provided_mutex);
  return provided_files.contains(path) ? provided_files.at(path) : nullptr;
}

MappedFile::MappedFile(const Path& path) : provided_(ProvidedFile::find(path)) {
  if (provided_) {
    start_ = provided_->data();
    size_ = provided_->size();
    return;
  }
  const File file(path, File::Mode::read);
  size_ = file.size();
  if (size_ == 0) return;
  start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start_ == MAP_FAILED) bad_input("cannot read {}: {}", path.string(), std::strerror(errno));
}

MappedFile::~MappedFile() {
  if (size_ > 0 && !provided_) munmap(const_cast<void*>(start_), size_);
}

}  // namespace lockstep
