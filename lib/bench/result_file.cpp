#include "lib/bench/result_file.h"

#include "lib/core/process.h"
#include "lib/core/version.h"

namespace lockstep {
namespace {

Json settings_of(const Job& job) {
  Json settings = Json::object();
  for (const Setting& setting : job.schema().settings()) settings[setting.key()] = setting.value();
  return settings;
}

}  // namespace

ResultEntry::ResultEntry(Path path, std::string section, int ranks)
    : path_(std::move(path)),
      section_(std::move(section)),
      rate_key_(fmt::format("perf{}", ranks)),
      details_key_(fmt::format("details{}", ranks)) {}

Json ResultEntry::read() const {
  const bool has_results = exists(path_) && !is_other(path_) && file_size(path_) > 0;
  Json results = has_results ? read_json(path_) : Json::object();
  if (!results.is_object() || !results.value(section_, Json::object()).is_object()) {
    bad_input("{} is not a file of benchmark results; choose another --output", path_.string());
  }
  return results;
}

void ResultEntry::check(const Job& job, bool force) const {
  check_writable(path_);
  const Json section = read().value(section_, Json::object());
  if (force || !section.contains(rate_key_)) return;
  const Json::json_pointer stored("/" + details_key_ + "/settings");
  const Json now = settings_of(job);
  std::string difference = section.contains(stored) ? "" : "unrecorded settings";
  const Json before = section.value(stored, Json::object());
  for (const auto& [key, value] : before.items()) {
    if (now.value(key, value) != value) difference = fmt::format("{}={}", key, to_text(value));
  }
  if (!difference.empty()) {
    bad_input("{} already has {}.{}, measured with {}; pass --force to replace it, or choose another --output",
              path_.string(), section_, rate_key_, difference);
  }
}

void ResultEntry::write(const Job& job, Json measurements) const {
  measurements.update({{"commit", commit()}, {"host", host_name()}, {"settings", settings_of(job)}});
  Json results = read();
  results[section_][rate_key_] = measurements.at("samples_per_second");
  results[section_][details_key_] = measurements;
  write_json(path_, results);
}

}  // namespace lockstep
