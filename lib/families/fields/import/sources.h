#pragma once

#include "lib/core/schema.h"
#include "lib/data/importer.h"
#include "lib/families/fields/plan.h"

namespace lockstep::fields {

Importer importer();

/// Collective. Fills in the plan's statistics from the items of the training split, which are in their stored order.
void measure_statistics(const Items& items, const ImportRequest& request, Plan& plan);

/// The generated data is a few waves that travel across a periodic grid.
struct GeneratorSettings {
  int64_t samples = 512;
  int64_t val_samples = 64;
  int64_t seed = 0;
  std::vector<int64_t> size = {32, 32};
  int64_t channels = 2;
  std::string task = "fields";

  void declare(Schema& schema);
};

std::unique_ptr<Items> generate_waves(const GeneratorSettings& settings, int64_t history, bool is_training);

/// Reads some of a block's variables as [channels, grid...]. Without `on_grid`, it is [channels].
Array read_frame(const grids::Block& block, std::span<const size_t> variables, int64_t sample, int64_t step,
                 bool on_grid = true);

}  // namespace lockstep::fields
