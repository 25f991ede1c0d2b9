#include "lib/train/step/batch_sizes.h"

#include "lib/core/text.h"

namespace lockstep {

BatchSizes choose_batch_sizes(const TrainSettings& train, int ranks) {
  constexpr int64_t kDefaultMicroBatch = 32;
  const int64_t micro_batch = train.micro_batch > 0
                                  ? train.micro_batch
                                  : divide_up(train.global_batch.value_or(kDefaultMicroBatch * ranks), ranks);
  return {train.global_batch.value_or(micro_batch * ranks), micro_batch};
}

BatchPlan plan_batches(const RunSettings& settings, const Reader& data, int ranks) {
  const TrainSettings& train = settings.train;
  const auto [global_batch, micro_batch] = choose_batch_sizes(train, ranks);
  if (train.sync_batch_norm && global_batch < 2)
    bad_input("train.sync_batch_norm needs a train.global_batch of at least 2");
  const BatchPlan plan(data.size(), settings.seed,
                       {global_batch, micro_batch, train.drop_last, train.replacement,
                        train.steps_per_epoch.value_or(0), train.sync_batch_norm ? ranks : 0});
  if (plan.steps_per_epoch() == 0) {
    bad_input("{} has {}, too few for one step with train.global_batch={} and train.drop_last={}", data.name(),
              format_count(data.size(), "sample"), global_batch, train.drop_last);
  }
  return plan;
}

}  // namespace lockstep
