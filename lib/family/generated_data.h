// The settings that every family's generated data has. A family keeps them in a struct with the members `samples`,
// `val_samples` and `seed`, beside its own.
#pragma once

#include <fmt/format.h>

#include <string_view>

#include "lib/core/random.h"
#include "lib/core/schema.h"

namespace lockstep {

/// Declares data.generated.samples and val_samples, then calls `declare_own()`, and then declares the seed.
/// `plural` is what the family calls its samples, such as "images".
template <class Settings, class DeclareOwn>
void declare_generated_data(Schema& schema, Settings& settings, std::string_view plural,
                            const DeclareOwn& declare_own) {
  constexpr double kMostSamples = 1e10;
  schema
      .add("data.generated.samples", settings.samples,
           fmt::format("Number of generated training {} (data.path=synthetic, or trainer pack generated)", plural))
      .within(1, kMostSamples);
  schema
      .add("data.generated.val_samples", settings.val_samples, fmt::format("Number of generated validation {}", plural))
      .within(1, kMostSamples);
  declare_own();
  schema.add("data.generated.seed", settings.seed, fmt::format("Random seed of the generated {}", plural));
}

/// The number of samples in the generated training split, or else in the validation split.
template <class Settings>
int64_t generated_samples(const Settings& settings, bool training) {
  return training ? settings.samples : settings.val_samples;
}

/// The random key from which the training split, or else the validation split, is generated.
template <class Settings>
Key generated_key(const Settings& settings, bool training) {
  return make_key(settings.seed, training);
}

}  // namespace lockstep
