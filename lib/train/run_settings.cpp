#include "lib/train/run_settings.h"

#include <cfloat>

namespace lockstep {
namespace {

/// The settings that enter the arithmetic become float32 values, and LibTorch's error would not name them.
void check_range_of_float32(const Schema& schema) {
  for (const Setting& setting : schema.settings()) {
    const std::string& key = setting.key();
    if (key.ends_with("_seconds") || key.ends_with("_minutes") || key.ends_with("_mib")) continue;
    for (const Json& value : setting.value()) {
      if (value.is_number_float() && std::abs(value.get<double>()) > FLT_MAX)
        bad_input("{} has the value {}, but float32 holds at most {:.2g}", key, value.get<double>(), FLT_MAX);
    }
  }
}

}  // namespace

RunSettings::RunSettings(const Config& config, Families families)
    : family_name(families.front().name), families_(families) {
  std::vector<std::string> names;
  for (const FamilyEntry& entry : families) names.push_back(entry.name);
  const Setting& which =
      schema_.add("family", family_name, "The kind of task, which decides the models, the data format and the metrics")
          .one_of(names);
  if (config.contains("family")) which.assign(config.at("family"));
  family = entry().make_setup();

  schema_.add("seed", seed, "Random seed for the initial weights, the sample order, the augmentation and dropout");
  data.declare(schema_);
  family->declare(schema_);
  train.declare(schema_);
  optimizer.declare(schema_);
  schedule.declare(schema_);
  validate.declare(schema_);
  checkpoint.declare(schema_);
  for (const char* section : {"validate.", "predict."}) schema_.let_change_on_resume(section);
  schema_.apply(config);
  if (train.precision != "fp64") check_range_of_float32(schema_);
  train.check();
  optimizer.check();
  schedule.check();
}

std::unique_ptr<RunSettings> RunSettings::parse_stored(const std::string& yaml, const std::string& origin) const {
  return std::make_unique<RunSettings>(parse_config(yaml, origin), families_);
}

}  // namespace lockstep
