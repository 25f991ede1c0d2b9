#include "lib/train/settings.h"

#include "data_hdf5/folds.h"
#include "lib/core/error.h"

namespace lockstep {
namespace {

// These limits are far above any use, and low enough that the product of two does not overflow.
constexpr double kMostSteps = 1e9;
constexpr double kLargestBatch = 1 << 24;
constexpr double kMostThreads = 1024;

}  // namespace

void DataSettings::declare(Schema& schema) {
  // A checkpoint identifies its data by a content hash, so the data may move.
  schema.add("data.path", path, "Folder of a data set from trainer pack, or 'synthetic' for generated samples")
      .may_change_on_resume();
  schema.add("data.train_split", train_split, "Name of the split to train on").may_change_on_resume();
  schema
      .add("data.val_split", val_split,
           "Name of the split to validate on; if unset, 'val' when the data set has that split")
      .may_change_on_resume();
  schema
      .add("data.fold", fold,
           "With data.folds, or for data packed with cross-validation folds: the fold, counted from 0, whose samples "
           "are held out of "
           "training and used as the split 'val'; if unset, no samples are held out")
      .within(0, kMostFolds - 1);
  schema
      .add("data.val_share", held_out.share,
           "Fraction of the training split to hold out as the split 'val', taken from each class alike; 0 holds out "
           "nothing")
      .within(0, 0.9);
  schema
      .add("data.folds", held_out.folds,
           "Number of cross-validation folds into which to divide the training split, each with its share of every "
           "class; data.fold chooses the one to hold out")
      .within(2, kMostFolds);
  schema.add("data.group_by", held_out.group_by,
             "With data.val_share or data.folds: a regular expression that finds a group, such as a patient, in each "
             "sample's name, by its first parentheses or else as a whole; a group's samples stay together");
  schema.add("data.split_seed", held_out.seed,
             "Random seed for data.val_share and data.folds; it is not the setting seed, so that runs with different "
             "seeds are validated on the same samples");
  schema
      .add("data.workers", workers,
           "Data-loading threads per rank, where 0 loads on the main thread; if unset, one for every 8 of the rank's "
           "cores (rounded up), or with a GPU one less than the rank's cores (from 1 to 32)")
      .within(0, kMostThreads)
      .may_change_on_resume();
  schema
      .add("data.stage_to", stage_to,
           "Folder on each host's local disk to which the data set is copied before training; if unset, it is read in "
           "place")
      .may_change_on_resume();
  schema.add("data.stage_hosts", stage_hosts, "Number of hosts that copy the data to data.stage_to at the same time")
      .at_least(1)
      .may_change_on_resume();
  const auto add_source_setting = [&](const std::string& key, std::string& value, const char* meaning) {
    schema.add("data.source." + key, value, meaning).may_change_on_resume();
  };
  add_source_setting(
      "kind", source.kind,
      "Kind of raw input, as trainer pack --help lists them, to pack automatically when data.path is unset");
  add_source_setting("train", source.train,
                     "With data.source.kind: the raw file or folder to train on, or the folder of a packed split");
  add_source_setting("val", source.val,
                     "With data.source.kind: the raw file or folder to validate on, or the folder of a packed split");
  add_source_setting(
      "train_root", source.train_root,
      "Folder against which relative paths listed in data.source.train are resolved, like --root of trainer pack");
  add_source_setting(
      "val_root", source.val_root,
      "Folder against which relative paths listed in data.source.val are resolved, like --root of trainer pack");
  add_source_setting("cache", source.cache,
                     "Folder in which the data.source files are packed; all ranks must see it, and runs may share it");
}

void DataSettings::check() const {
  const bool has_share = held_out.share > 0;
  if (has_share && (held_out.folds || fold))
    bad_input("data.val_share cannot be combined with data.folds or data.fold, which hold out samples too");
  if (held_out.folds && fold.value_or(kMostFolds) >= *held_out.folds) {
    bad_input("data.folds is {}, so data.fold must choose the fold to hold out, from 0 to {}", *held_out.folds,
              *held_out.folds - 1);
  }
  if ((has_share || held_out.folds) && train_split == "val")
    bad_input("data.train_split is 'val', which is also the name of the held-out samples; rename that split's folder");
  if (!held_out.group_by.empty() && !has_share && !held_out.folds)
    bad_input("data.group_by needs data.val_share or data.folds");
}

void TrainSettings::declare(Schema& schema) {
  schema.add("train.epochs", epochs, "Number of epochs to train for, unless train.steps is set")
      .within(1, 1e6)
      .may_change_if_allowed();
  schema.add("train.steps", steps, "Number of optimiser steps to train for; if set, train.epochs is ignored")
      .within(1, kMostSteps)
      .may_change_if_allowed();
  schema
      .add("train.stop_after_steps", stop_after_steps,
           "Number of the step, counted from the start of the run, after which to save a checkpoint and exit with "
           "status 75; running the same command again resumes past it")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.global_batch", global_batch,
           "Samples per optimiser step, over all ranks; if unset, train.micro_batch times the rank count with which "
           "the run began")
      .within(1, kLargestBatch);
  schema
      .add(
          "train.micro_batch", micro_batch,
          "Samples per forward pass, and so per batch norm; a rank accumulates gradients over its micro-batches; the "
          "value 0 means train.global_batch divided by the rank count with which the run began, or 32 if that is unset")
      .within(0, kLargestBatch)
      .may_change_if_allowed();
  schema
      .add("train.sync_batch_norm", sync_batch_norm,
           "Compute batch norm statistics over the global batch; each rank then runs its whole share of the batch in "
           "one forward pass, whatever train.micro_batch is")
      .may_change_if_allowed();
  schema.add("train.drop_last", drop_last,
             "Drop the last batch of each epoch if it is smaller than train.global_batch");
  schema.add("train.replacement", replacement,
             "Draw training samples at random with replacement, instead of shuffling each epoch");
  schema.add("train.balanced_sampling", balanced_sampling,
             "For data with one class for each sample: draw training samples with replacement, so that all classes "
             "are equally frequent");
  schema
      .add("train.ema_decay", ema_decay,
           "Decay per step of an exponential moving average (EMA) of the weights, which validation, checkpoints, "
           "predict and export then use; 0 keeps no average")
      .within(0, 0.9999999);
  schema
      .add("train.steps_per_epoch", steps_per_epoch,
           "Steps per epoch with train.replacement=true; if unset, an epoch draws as many samples as the data has")
      .within(1, 1e6);
  schema
      .add("train.clip_norm", clip_norm,
           "Clip the gradient of all parameters together to this L2 norm; 0 turns clipping off")
      .at_least(0)
      .may_change_if_allowed();
  schema.add("train.device", where.device, "Device to train on; auto uses GPUs if there are any")
      .one_of({"auto", "cpu", "cuda"})
      .may_change_on_resume();
  schema
      .add("train.transport", where.transport,
           "Library that sums gradients between GPUs; auto means NCCL, and mpi is slower but lets ranks share one GPU")
      .one_of({"auto", "nccl", "mpi"})
      .may_change_on_resume();
  schema
      .add("train.timeout_seconds", where.timeout_seconds,
           "End the job as hung if a rank does not respond, or makes no progress in a step, for this many seconds")
      .at_least(0.1)
      .may_change_on_resume();
  schema
      .add("train.precision", precision,
           "Floating-point precision; bf16 and fp16 are mixed precision with fp32 weights, auto takes bf16 where the "
           "hardware of every rank makes that faster and fp32 otherwise, and fp64 is slow and meant for checking "
           "results")
      .one_of({"fp32", "bf16", "fp16", "fp64", "auto"})
      .may_change_if_allowed();
  schema
      .add("train.loss_scale", loss_scale,
           "Initial loss scale with train.precision=fp16; it then adapts as PyTorch's GradScaler does")
      .within(1e-6, 1e30)
      .may_change_if_allowed();
  schema.add("train.tf32", tf32, "On a GPU, allow TensorFloat-32 in fp32 matrix multiplications and convolutions")
      .may_change_on_resume();
  schema
      .add("train.autotune", autotune,
           "On a GPU, let cuDNN time its algorithms for each new input shape, like torch.backends.cudnn.benchmark")
      .may_change_on_resume();
  schema
      .add("train.graph", graph,
           "On a GPU, capture the training step as a CUDA graph and replay it, if the shapes of the batches are fixed")
      .may_change_on_resume();
  schema
      .add("train.threads", threads,
           "Compute threads per rank; if unset, it is 1 with a GPU or train.reproducible, and otherwise "
           "OMP_NUM_THREADS or, without that, the rank's share of the cores")
      .within(1, kMostThreads)
      .may_change_on_resume();
  schema
      .add("train.tuned_kernels", tuned_kernels,
           "Use this program's optimised CPU and GPU kernels; false uses only LibTorch's own operations")
      .may_change_on_resume();
  schema
      .add("train.bucket_mib", bucket_mib,
           "Size in MiB of the gradient buckets that are all-reduced during the backward pass")
      .within(0, 1e6)
      .may_change_on_resume();
  schema
      .add("train.log_every", log_every,
           "Steps between log lines; each line gives the mean loss since the previous line")
      .at_least(1)
      .may_change_on_resume();
  schema
      .add("train.reproducible", reproducible,
           "Give bit-identical results on any number of ranks, by summing in a fixed order")
      .may_change_if_allowed();
  schema
      .add("train.max_minutes", max_minutes,
           "Save a checkpoint and exit with status 75 this many minutes after the process started; 0 means no limit")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.end_margin_seconds", end_margin_seconds,
           "Save a checkpoint and exit with status 75 this many seconds before the time limit in SLURM_JOB_END_TIME")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.slow_timeout_seconds", slow_timeout_seconds,
           "End the job as hung if start-up, validation or saving makes no progress for this many seconds")
      .at_least(0.1)
      .may_change_on_resume();
  schema
      .add("train.on_non_finite", on_non_finite,
           "Whether a NaN or infinite loss or gradient stops the run or only skips that step")
      .one_of({"stop", "skip"})
      .may_change_on_resume();
  schema
      .add("train.max_skips_in_a_row", max_skips_in_a_row,
           "With train.on_non_finite=skip, stop the run when more than this many consecutive steps are skipped")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("train.compare_every_steps", compare_every_steps,
           "Steps between checks that all ranks hold the same weights and buffers, to detect faulty hardware; 0 leaves "
           "only the checks at validations, at checkpoint.every_minutes and before exiting")
      .at_least(0)
      .may_change_on_resume();
}

void TrainSettings::check() const {
  if (reproducible && sync_batch_norm) {
    bad_input(
        "train.reproducible cannot be combined with train.sync_batch_norm, whose sums depend on the rank count; set "
        "train.sync_batch_norm=false, so that batch norm covers each micro-batch");
  }
  if (steps_per_epoch && !replacement) bad_input("train.steps_per_epoch needs train.replacement=true");
  if (where.device == "cpu" && where.transport == "nccl") bad_input("train.transport is nccl, but train.device is cpu");
}

void ValidateSettings::declare(Schema& schema) {
  schema
      .add("validate.every_epochs", every_epochs,
           "Epochs between validations; the end of the run is always validated, and with 0 nothing else is")
      .at_least(0)
      .may_change_on_resume();
  schema.add("validate.start_epoch", start_epoch, "First epoch, counted from 1, after which to validate")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("validate.batch", batch,
           "Samples per forward pass in validation; if unset, train.micro_batch, or 1 for 3D volumes")
      .within(1, kLargestBatch)
      .may_change_on_resume();
  schema.add("validate.best_by", best_by,
             "Validation metric, named as in the log, whose best value (highest for a score, lowest for an error) "
             "selects best.safetensors; if unset, the family's main metric, such as top1");
  schema
      .add("validate.patience", patience,
           "Early stopping: finish the run after this many validations in a row without a better validate.best_by")
      .at_least(1);
  schema.add("validate.target", target,
             "Finish the run as soon as the metric validate.best_by reaches this value, and record the time to it");
}

void CheckpointSettings::declare(Schema& schema) {
  schema
      .add("checkpoint.every_steps", every_steps,
           "Steps between checkpoints, besides the one saved at each validation; 0 saves none by step count")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("checkpoint.every_minutes", every_minutes,
           "Save a checkpoint when this many minutes have passed since the last one; 0 saves none by time")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("checkpoint.keep", keep,
           "Number of recent checkpoints to keep, including the latest; 1 keeps only latest.safetensors, and more "
           "keeps step-N.safetensors files to fall back on")
      .at_least(1)
      .may_change_on_resume();
  schema
      .add("checkpoint.archive_every_epochs", archive_every_epochs,
           "Epochs between checkpoints that are kept permanently as epoch-N.safetensors; 0 keeps none")
      .at_least(0)
      .may_change_on_resume();
  schema
      .add("checkpoint.resume_from", resume_from,
           "Checkpoint file to resume from; it is ignored once the run folder has a checkpoint of its own")
      .may_change_on_resume();
  schema
      .add("checkpoint.first_epoch", first_epoch,
           "If checkpoint.resume_from was written by a PyTorch script: the number that the script gives its first "
           "epoch, usually 0 or 1; the file's 'epoch' is taken as the next one to run")
      .within(-1e6, 1e6)
      .may_change_on_resume();
}

}  // namespace lockstep
