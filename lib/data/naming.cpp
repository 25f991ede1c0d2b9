#include "lib/data/naming.h"

#include <algorithm>

#include "lib/core/text.h"

namespace lockstep {

std::optional<std::string> split_named(const std::string& name) {
  const std::string lower = to_lower(name);
  if (lower == "train" || lower == "training") return "train";
  if (lower == "val" || lower == "valid" || lower == "validation") return "val";
  if (lower == "test" || lower == "testing") return "test";
  return std::nullopt;
}

std::vector<std::filesystem::directory_entry> list_folder(const Path& folder) {
  std::vector<std::filesystem::directory_entry> entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(entry);
  }
  std::ranges::sort(entries, {}, [](const auto& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

std::vector<Path> list_files(const Path& folder) {
  std::vector<Path> files;
  for (const auto& entry : list_folder(folder)) {
    if (!entry.is_directory()) {
      files.push_back(entry.path().filename());
      continue;
    }
    for (const Path& inner : list_files(entry.path())) files.push_back(entry.path().filename() / inner);
  }
  return files;
}

Key stamp_file(const Path& path) { return make_key(file_size(path), last_write_time(path).time_since_epoch().count()); }

}  // namespace lockstep
