#include "lib/data/naming.h"

#include <map>

#include "lib/core/text.h"
#include "lib/core/unicode.h"

namespace lockstep {

std::optional<std::string> split_named(const std::string& name) {
  const std::string lower = to_lower(name);
  if (lower == "train" || lower == "training") return "train";
  if (lower == "val" || lower == "valid" || lower == "validation") return "val";
  if (lower == "test" || lower == "testing") return "test";
  return std::nullopt;
}

std::vector<std::filesystem::directory_entry> list_folder(const Path& folder) {
  std::map<std::string, std::filesystem::directory_entry> by_name;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    // Two spellings of one name are ordered by their bytes.
    if (!name.starts_with('.') && name != "__MACOSX") by_name.emplace(composed(name) + '\0' + name, entry);
  }
  std::vector<std::filesystem::directory_entry> entries;
  entries.reserve(by_name.size());
  for (auto& [name, entry] : by_name) entries.push_back(std::move(entry));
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
