#include "lib/train/settings.h"

#include "data_hdf5/folds.h"
#include "lib/core/error.h"

namespace lockstep {
namespace {

// Far above any use, and low enough that products of two do not overflow.
constexpr double kMostSteps = 1e9;
constexpr double kLargestBatch = 1 << 24;
constexpr double kMostThreads = 1024;

}  // namespace

void DataSettings::declare(Schema& schema) {
  // A checkpoint knows its data by content, so the data may move.
  schema.add("data.path", path, "A packed data set, or 'synthetic' for the family's generated data")
      .may_change_on_resume();
  schema.add("data.train_split", train_split, "The split to train on").may_change_on_resume();
  schema.add("data.val_split", val_split, "The split to validate on; by default 'val', if it is there")
      .may_change_on_resume();
  schema.add("data.fold", fold, "For data with folds: trains on this one, and the split val is what it holds out")
      .within(0, kMostFolds - 1);
  schema
      .add("data.workers", workers,
           "Loader threads a rank; by default one for every 8 cores, and with a GPU all cores but one")
      .within(0, kMostThreads)
      .may_change_on_resume();
  schema.add("data.stage_to", stage_to, "A folder on each host's own disk, to copy the shards to and read them from")
      .may_change_on_resume();
  const auto add_of_source = [&](const std::string& key, std::string& value, const char* meaning) {
    schema.add("data.source." + key, value, meaning).may_change_on_resume();
  };
  add_of_source("kind", source.kind,
                "Without a data.path: a KIND of trainer pack, for files that are packed on first use");
  add_of_source("train", source.train, "The SOURCE to train on, or the folder of a packed split");
  add_of_source("val", source.val, "And to validate on");
  add_of_source("train_root", source.train_root, "The --root of the first");
  add_of_source("val_root", source.val_root, "And of the second");
  add_of_source("cache", source.cache, "Where they are packed to; all ranks must see it, and runs may share it");
}

void TrainSettings::declare(Schema& schema) {
  schema.add("train.epochs", epochs, "The length of the run").within(1, 1e6).may_change_if_allowed();
  schema.add("train.steps", steps, "If set, replaces epochs").within(1, kMostSteps).may_change_if_allowed();
  schema.add("train.stop_after_steps", stop_after_steps, "Pause at this step, with a checkpoint and exit status 75")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.global_batch", global_batch, "Samples a step; by default micro_batch x the ranks of the first start")
      .within(1, kLargestBatch);
  schema
      .add("train.micro_batch", micro_batch,
           "Samples a forward pass, and so of batch norm; 0 shares global_batch among the ranks of the first start")
      .within(0, kLargestBatch)
      .may_change_if_allowed();
  schema
      .add("train.sync_batch_norm", sync_batch_norm,
           "Batch norm covers the global batch, and each rank holds its share at once")
      .may_change_if_allowed();
  schema.add("train.drop_last", drop_last, "Leave out the short last batch of an epoch");
  schema.add("train.replacement", replacement, "Draw samples with replacement");
  schema.add("train.steps_per_epoch", steps_per_epoch, "With replacement; by default as many draws as samples")
      .within(1, 1e6);
  schema.add("train.clip_norm", clip_norm, "Clip the gradient to this L2 norm; 0 for never")
      .at_least(0)
      .may_change_if_allowed();
  schema.add("train.device", where.device, "Where to compute; auto takes GPUs if there are any")
      .one_of({"auto", "cpu", "cuda"})
      .may_change_on_resume();
  schema.add("train.transport", where.transport, "Between GPUs; auto is NCCL, and mpi lets ranks share a card")
      .one_of({"auto", "nccl", "mpi"})
      .may_change_on_resume();
  schema
      .add("train.timeout_seconds", where.timeout_seconds,
           "The longest that ranks wait for one that is silent or makes no progress")
      .at_least(0.1)
      .may_change_on_resume();
  schema.add("train.precision", precision, "bf16 and fp16 keep fp32 weights; fp64 is slow, and for checking")
      .one_of({"fp32", "bf16", "fp16", "fp64"})
      .may_change_if_allowed();
  schema.add("train.loss_scale", loss_scale, "With fp16, the factor on the loss at the start")
      .within(1e-6, 1e30)
      .may_change_if_allowed();
  schema.add("train.tf32", tf32, "On a GPU, multiply fp32 numbers as TensorFloat-32").may_change_on_resume();
  schema.add("train.autotune", autotune, "On a GPU, have cuDNN time its algorithms for each new shape")
      .may_change_on_resume();
  schema.add("train.graph", graph, "On a GPU, replay steps as a CUDA graph where shapes are fixed")
      .may_change_on_resume();
  schema
      .add("train.threads", threads,
           "Compute threads a rank; by default OMP_NUM_THREADS or its share of the cores, and 1 with a GPU")
      .within(1, kMostThreads)
      .may_change_on_resume();
  schema.add("train.tuned_kernels", tuned_kernels, "False uses LibTorch's own operations").may_change_on_resume();
  schema.add("train.bucket_mib", bucket_mib, "Gradients are summed over ranks in buckets of about this size")
      .within(0, 1e6)
      .may_change_on_resume();
  schema.add("train.log_every", log_every, "Steps between log lines, which give the mean since the last")
      .at_least(1)
      .may_change_on_resume();
  schema.add("train.reproducible", reproducible, "The same bits on any rank count; threads are then 1 unless set")
      .may_change_if_allowed();
  schema.add("train.max_minutes", max_minutes, "Pause when the process is this old; 0 for never")
      .at_least(0)
      .may_change_on_resume();
  schema.add("train.end_margin_seconds", end_margin_seconds, "Pause this long before SLURM_JOB_END_TIME")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.slow_timeout_seconds", slow_timeout_seconds,
           "The longest without progress in starting, validating or saving")
      .at_least(0.1)
      .may_change_on_resume();
  schema.add("train.on_non_finite", on_non_finite, "What a loss or gradient that is not finite does to its step")
      .one_of({"stop", "skip"})
      .may_change_on_resume();
  schema.add("train.max_skips_in_a_row", max_skips_in_a_row, "With skip, one more stops the run")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.compare_every_steps", compare_every_steps,
           "The ranks compare their weights this often, and at the end")
      .at_least(0)
      .may_change_on_resume();
}

void TrainSettings::check() const {
  if (reproducible && sync_batch_norm) {
    bad_input(
        "train.reproducible cannot be kept with train.sync_batch_norm, whose sums follow the ranks; set "
        "train.sync_batch_norm=false, and batch norm covers each micro-batch");
  }
  if (steps_per_epoch && !replacement) bad_input("train.steps_per_epoch needs train.replacement=true");
  if (where.device == "cpu" && where.transport == "nccl") bad_input("train.transport is nccl, but train.device is cpu");
}

void ValidateSettings::declare(Schema& schema) {
  schema.add("validate.every_epochs", every_epochs, "0 validates only at the end of the run")
      .at_least(0)
      .may_change_on_resume();
  schema.add("validate.start_epoch", start_epoch, "The first epoch to validate after, counted from 1")
      .at_least(0)
      .may_change_on_resume();
  schema.add("validate.batch", batch, "Samples a forward pass; by default train.micro_batch, or one volume")
      .within(1, kLargestBatch)
      .may_change_on_resume();
  schema.add("validate.best_by", best_by, "The score that picks best.safetensors; by default the family's first");
}

void CheckpointSettings::declare(Schema& schema) {
  schema.add("checkpoint.every_steps", every_steps, "0 for never; one is also saved at each validation")
      .at_least(0)
      .may_change_on_resume();
  schema.add("checkpoint.every_minutes", every_minutes, "The longest time without a checkpoint; 0 for no limit")
      .at_least(0)
      .may_change_on_resume();
  schema.add("checkpoint.keep", keep, "Above 1, that many recent ones stay as step-N.safetensors, to fall back on")
      .at_least(1)
      .may_change_on_resume();
  schema
      .add("checkpoint.archive_every_epochs", archive_every_epochs,
           "Also keep epoch-N.safetensors for good; 0 for never")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("checkpoint.resume_from", resume_from,
           "A checkpoint to go on from, unless the run folder has one of its own")
      .may_change_on_resume();
  schema.add("checkpoint.first_epoch", first_epoch, "If that is from torch.save: what its script calls the first epoch")
      .within(-1e6, 1e6)
      .may_change_on_resume();
}

}  // namespace lockstep
