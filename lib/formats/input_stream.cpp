#include "lib/formats/input_stream.h"

#include <zlib.h>

#include <cerrno>
#include <system_error>

#include "lib/core/error.h"

namespace lockstep {

InputStream::InputStream(Path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe")) {
  if (file_ == nullptr) bad_input("cannot open {}: {}", path_.string(), std::system_category().message(errno));
  gzbuffer(file_, 1 << 17);
}

InputStream::~InputStream() { gzclose(file_); }

size_t InputStream::read(std::span<uint8_t> out) {
  const size_t count = gzfread(out.data(), 1, out.size(), file_);
  int code = Z_OK;
  const char* message = gzerror(file_, &code);  // Begins with the path.
  if (code != Z_OK) bad_input("cannot read {}", message);
  return count;
}

}  // namespace lockstep
