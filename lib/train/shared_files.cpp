#include "lib/train/shared_files.h"

namespace lockstep {
namespace {

std::string read_if_possible(const Path& path) try {
  return is_regular_file(path) ? read_file(path) : "";
} catch (const std::runtime_error&) {
  return "";
}

}  // namespace

std::list<ProvidedFile> share_files(const RunSettings& settings, std::string_view prefix, Communicator& comm) {
  std::list<ProvidedFile> files;
  if (comm.size() == 1) return files;
  for (const Setting& setting : settings.schema().settings()) {
    if (!setting.key().starts_with(prefix) || !setting.value().is_string()) continue;
    const Path path = setting.value().get<std::string>();
    if (path.empty()) continue;
    std::string bytes = broadcast_bytes(comm, comm.is_root() ? read_if_possible(path) : "", {"reading the model"});
    if (!bytes.empty()) files.emplace_back(path, std::move(bytes));
  }
  return files;
}

}  // namespace lockstep
