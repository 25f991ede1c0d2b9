#include "lib/train/checkpoint/starting_files.h"

#include "lib/core/hash.h"
#include "lib/core/mapped_file.h"
#include "lib/core/notices.h"

namespace lockstep {
namespace {

constexpr std::string_view kResumeFrom = "checkpoint.resume_from";

std::map<std::string, std::string> named_files(const RunSettings& settings) {
  std::map<std::string, std::string> files;
  for (const Setting& setting : settings.schema().settings()) {
    const Json value = setting.value();
    const bool names_a_file = setting.key().starts_with("model.pretrained") || setting.key() == kResumeFrom;
    if (names_a_file && value.is_string() && !value.get<std::string>().empty()) files[setting.key()] = value;
  }
  return files;
}

/// Returns an empty text if there is no such file.
std::string hash_of(const Path& file) {
  std::error_code unreadable;
  return is_regular_file(file, unreadable) ? to_hex(hash_bytes(MappedFile(file).bytes())) : "";
}

}  // namespace

Json hash_starting_files(const RunSettings& settings) {
  Json hashes = Json::object();
  for (const auto& [key, file] : named_files(settings)) hashes[key] = hash_of(file);
  return hashes;
}

void require_same_starting_files(const RunSettings& now, const EarlierRun& earlier, const Path& folder) {
  const Json& recorded = earlier.checkpoint.value().state.starting_files;
  std::map<std::string, std::string> before = named_files(*earlier.job);
  for (const auto& [key, file] : named_files(now)) {
    const std::string hash = hash_of(file);
    // The run no longer needs the file, so the command that began it must still resume it once the file is deleted.
    if (file == before[key] && (hash.empty() || recorded.is_null())) continue;
    if (!hash.empty() && key == kResumeFrom && hash == hash_of(earlier.source)) continue;
    const std::string first = recorded.is_null() ? hash_of(before[key]) : recorded.value(key, "");
    if (!hash.empty() && hash == first) continue;
    if (!hash.empty() && recorded.is_null() && first.empty() && !before[key].empty()) {
      note_warning(key, file, fmt::format("it is not read, because the run has already started from {}", before[key]));
      continue;
    }
    bad_input(
        "{} is {}, which {}. That file would be ignored, because {} holds a run that has already started{}. Leave the "
        "file out to resume that run, or choose another -o",
        key, file, hash.empty() ? "does not exist" : "has the hash " + hash, folder.string(),
        first.empty() ? " without it" : " from a file with the hash " + first);
  }
}

}  // namespace lockstep
