#include "lib/data/split_sources.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"

namespace lockstep {

void add_split_source(SplitSources& sources, const std::string& split, const Path& path) {
  if (const auto [earlier, added] = sources.emplace(split, path); !added) {
    bad_input("{} and {} would both be the split '{}'; name one of them as SOURCE, or move the other away",
              earlier->second.string(), path.string(), split);
  }
}

SplitSources find_split_files(const Path& source, std::initializer_list<std::string_view> extensions) {
  if (!is_directory(source)) return {{split_named(source.stem()).value_or("train"), source}};
  SplitSources files;
  for (const auto& entry : list_folder(source)) {
    const auto split = split_named(entry.path().stem());
    if (split && std::ranges::count(extensions, to_lower(entry.path().extension().string())) != 0)
      add_split_source(files, *split, entry.path());
  }
  return files;
}

}  // namespace lockstep
