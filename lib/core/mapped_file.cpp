#include "lib/core/mapped_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "lib/core/error.h"

namespace lockstep {

MappedFile::MappedFile(const Path& path) {
  const File file(path, File::Mode::read);
  size_ = file.size();
  if (size_ == 0) return;
  start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start_ == MAP_FAILED) bad_input("cannot read {}: {}", path.string(), std::strerror(errno));
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(start_, size_);
}

}  // namespace lockstep
