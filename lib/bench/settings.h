#pragma once

#include <cstdint>
#include <optional>

#include "lib/core/schema.h"

namespace lockstep {

struct BenchSettings {
  int64_t steps = 20;
  int64_t warmup_steps = 5;
  std::optional<int64_t> simulated_ranks;
  std::string scaling = "recipe";
  std::string trace;
  int64_t min_bytes = 8;
  int64_t max_bytes = 64 << 20;
  std::string profile;
  bool whole_epoch = false;

  void declare(Schema& schema) {
    schema
        .add("bench.steps", steps,
             "Number of timed steps; `bench collectives` repeats each size this often, or less often if that would "
             "take over half a second")
        .within(1, 1e9);
    schema.add("bench.whole_epoch", whole_epoch,
               "Make `bench train` go on to the end of the first epoch, so that it reads every sample and meets any "
               "stall of the storage");
    schema
        .add("bench.warmup_steps", warmup_steps,
             "Number of untimed steps before `bench train` starts timing; it takes more if the capture of a CUDA graph "
             "needs them")
        .within(0, 1e9);
    schema
        .add("bench.simulated_ranks", simulated_ranks,
             "Number of ranks that `bench data` simulates, reading each rank's samples in turn; unset means the real "
             "rank count")
        .within(1, 1 << 20);
    schema
        .add("bench.scaling", scaling,
             "How benchmarks size batches: recipe changes nothing, weak gives each rank one train.micro_batch, and "
             "strong keeps train.global_batch and shrinks the micro-batch if that is needed to use all ranks")
        .one_of({"recipe", "weak", "strong"});
    schema.add("bench.trace", trace, "File to which `bench train` writes a Chrome trace of all ranks");
    schema.add("bench.profile", profile,
               "File to which `bench train` writes the time of each GPU kernel or CPU operation on rank 0, from three "
               "steps after the timed ones");
    schema.add("bench.min_bytes", min_bytes, "Smallest message size in `bench collectives`, in bytes")
        .within(4, 1 << 30);
    schema
        .add("bench.max_bytes", max_bytes,
             "Largest message size in `bench collectives`, in bytes; sizes double from bench.min_bytes")
        .within(4, 1 << 30);
  }
};

}  // namespace lockstep
