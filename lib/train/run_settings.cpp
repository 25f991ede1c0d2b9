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

/// With synchronised batch norm a micro-batch is one rank's share, so what is mixed would depend on the rank count.
void refuse_mixing_of_samples(const Schema& schema) {
  const Json values = schema.values();
  for (const char* key : {"data.train.mixup", "data.train.cutmix"}) {
    if (values.value(key, Json(0)) == 0) continue;
    bad_input(
        "{} cannot be combined with train.sync_batch_norm, under which the samples that are mixed would depend on the "
        "rank count; set train.sync_batch_norm=false",
        key);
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
  frozen.declare(schema_);
  train.declare(schema_);
  optimizer.declare(schema_);
  schedule.declare(schema_);
  validate.declare(schema_);
  checkpoint.declare(schema_);
  for (const char* section : {"validate.", "predict."}) schema_.let_change_on_resume(section);
  schema_.apply(config);
  if (train.precision != "fp64") check_range_of_float32(schema_);
  if (train.sync_batch_norm) refuse_mixing_of_samples(schema_);
  data.check();
  train.check();
  optimizer.check();
  schedule.check();
}

std::unique_ptr<RunSettings> RunSettings::parse_stored(const std::string& yaml, const std::string& origin) const {
  return std::make_unique<RunSettings>(parse_config(yaml, origin), families_);
}

}  // namespace lockstep
