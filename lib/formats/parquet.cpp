#include "lib/formats/parquet.h"

#include <dlfcn.h>

#include "lib/core/error.h"

namespace lockstep {
namespace {

// Arrow brings over a hundred shared libraries, which every rank of every job would load if the program linked it.
void* load_function(const char* name) {
  void* const module = dlopen("lockstep-parquet.so", RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr)
    bad_input("this trainer cannot read or write Parquet; build it with -DLOCKSTEP_PARQUET=ON ({})", dlerror());
  return dlsym(module, name);
}

}  // namespace

ParquetColumns read_parquet(const Path& path, const std::vector<std::string>& names) {
  constexpr int64_t kMostBytes = 256 << 20;
  const std::string bytes = read_file(path, kMostBytes);
  ParquetColumns columns;
  for (const std::string& name : names) columns[name];
  try {
    static auto* const read =
        reinterpret_cast<decltype(&lockstep_read_parquet)>(load_function("lockstep_read_parquet"));
    read(bytes, columns);
  } catch (const std::exception& error) {
    bad_input("{}: {}", path.string(), error.what());
  }
  return columns;
}

void write_parquet(const Path& path, const ParquetTable& table) {
  std::string bytes;
  reinterpret_cast<decltype(&lockstep_encode_parquet)>(load_function("lockstep_encode_parquet"))(table, bytes);
  write_atomically(path, bytes);
}

}  // namespace lockstep
