#include "lib/train/run_settings.h"

namespace lockstep {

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
  schema_.apply(config);
  train.check();
  optimizer.check();
  schedule.check();
}

std::unique_ptr<RunSettings> RunSettings::parse_stored(const std::string& yaml, const std::string& origin) const {
  return std::make_unique<RunSettings>(parse_config(yaml, origin), families_);
}

}  // namespace lockstep
