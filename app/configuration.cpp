#include "app/configuration.h"

#include "lib/train/settings.h"

namespace lockstep {

Configuration::Configuration(const Arguments& arguments, const std::vector<std::string>& assignments,
                             Communicator& comm, Families families) {
  constexpr int64_t kMaxFileBytes = 1 << 20;
  if (const auto path = arguments.get("config")) {
    job = parse_config(
        broadcast_bytes(comm, comm.is_root() ? read_file(*path, kMaxFileBytes) : "", {"reading the recipe"}), *path);
  }
  for (const FamilyEntry& family : families) {
    if (family.translate && !translation) translation = family.translate(job, comm.size());
  }
  if (translation) job = translation->config;
  const Config overrides = parse_overrides(assignments);
  // Steps take precedence over epochs, but the file's steps must not override epochs from the command line.
  if (overrides.contains("train.epochs")) job.erase("train.steps");
  if (overrides.contains("schedule.warmup_epochs")) job.erase("schedule.warmup_steps");
  job = overlay(job, overrides);
  if (translation)
    std::erase_if(translation->alternatives, [&](const auto& entry) { return overrides.contains(entry.first); });

  Config of_bench;
  for (const auto& [key, value] : job) {
    if (key == "bench" || key.starts_with("bench.")) of_bench[key] = value;
  }
  std::erase_if(job, [&](const auto& entry) { return of_bench.contains(entry.first); });
  Schema schema;
  bench.declare(schema);
  schema.apply(of_bench);
}

Config Configuration::with_default_data() const {
  const auto is_set = [&](const char* key) {
    return job.contains(key) && !job.at(key).items.empty() && !job.at(key).items[0].empty();
  };
  if (is_set("data.path") || is_set("data.source.kind")) return job;
  return overlay(job, parse_overrides({fmt::format("data.path={}", DataSettings::kSynthetic)}));
}

}  // namespace lockstep
