#pragma once

#include <cstdint>
#include <optional>

#include "lib/core/schema.h"

namespace lockstep {

struct BenchSettings {
  int64_t steps = 20;
  int64_t warmup_steps = 5;  // A GPU captures its graph in the fourth.
  std::optional<int64_t> simulated_ranks;

  void declare(Schema& schema) {
    schema.add("bench.steps", steps, "Steps that are timed").within(1, 1e9);
    schema.add("bench.warmup_steps", warmup_steps, "Steps before those, in `bench train`").within(0, 1e9);
    schema
        .add("bench.simulated_ranks", simulated_ranks,
             "`bench data` reads as each of this many ranks would, one after another")
        .within(1, 1 << 20);
  }
};

}  // namespace lockstep
