#pragma once

#include <cstdint>
#include <optional>

#include "lib/core/schema.h"

namespace lockstep {

struct BenchSettings {
  int64_t steps = 20;
  int64_t warmup_steps = 5;  // A GPU captures its graph in the fourth.
  std::optional<int64_t> simulated_ranks;
  std::string scaling = "recipe";
  std::string trace;
  int64_t min_bytes = 8;
  int64_t max_bytes = 64 << 20;

  void declare(Schema& schema) {
    schema.add("bench.steps", steps, "Steps that are timed").within(1, 1e9);
    schema.add("bench.warmup_steps", warmup_steps, "Steps before those, in `bench train`").within(0, 1e9);
    schema
        .add("bench.simulated_ranks", simulated_ranks,
             "`bench data` reads as each of this many ranks would, one after another")
        .within(1, 1 << 20);
    schema.add("bench.scaling", scaling, "weak: a micro-batch a rank; strong: the ranks share train.global_batch")
        .one_of({"recipe", "weak", "strong"});
    schema.add("bench.trace", trace, "A file for a Chrome trace of all ranks, from `bench train`");
    schema.add("bench.min_bytes", min_bytes, "The first size of `bench collectives`").within(4, 1 << 30);
    schema.add("bench.max_bytes", max_bytes, "Sizes double up to this").within(4, 1 << 30);
  }
};

}  // namespace lockstep
