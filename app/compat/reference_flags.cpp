#include "app/compat/reference_flags.h"

#include "lib/core/text.h"

namespace lockstep {

std::vector<Flag> reference_flags() {
  return {
      {"ckpt", "FILE", "Start from these weights; with --resume, resume from this checkpoint", 'c'},
      {"resume", "",
       "Treat --ckpt as a checkpoint to resume from; a run in the output folder is resumed without this flag"},
      {.name = "pretrained",
       .value = "FILE",
       .help = "Start from these weights; sets model.pretrained",
       .aliases = {"-pre"}},
      {.name = "seed", .value = "N", .help = "The random seed; sets seed", .aliases = {"-se"}},
      {"fp16", "", "Train in fp16 mixed precision; sets train.precision=fp16"},
      {"syncBN", "", "Synchronise batch norm across ranks; sets train.sync_batch_norm=true"},
      {"eval-interval", "EPOCHS", "Epochs between validations; sets validate.every_epochs", 'e'},
      {.name = "start-eval",
       .value = "EPOCH",
       .help = "Number of epochs that are not validated; sets validate.start_epoch to the next one",
       .aliases = {"-ste"}},
      {"save-interval", "EPOCHS", "Epochs between permanent checkpoints; sets checkpoint.archive_every_epochs", 's'},
      {"visual-batch-interval", "STEPS", "Steps between log lines; sets train.log_every", 'v'},
      {"local-rank", "N", "Ignored, because MPI assigns the local rank"},
      {"nprocs", "N", "Ignored, because mpirun or srun sets the rank count"},
      {"rank", "N", "Ignored, because MPI assigns the rank"},
      {"port", "N", "Ignored, because MPI connects the ranks"}};
}

Config settings_of_flags(const Arguments& arguments, const FamilyEntry& family, Log& log) {
  Config settings;
  const auto carry = [&](const std::string& flag, const std::string& key, const std::string& value = "") {
    if (arguments.has(flag)) settings[key] = {{value.empty() ? arguments.require(flag) : value}, false, "--" + flag};
  };
  if (arguments.has("ckpt") && arguments.has("pretrained") && !arguments.has("resume"))
    bad_input("--ckpt and --pretrained both name the initial weights; leave one out, or add --resume");
  carry("pretrained", "model.pretrained");
  carry("ckpt", arguments.has("resume") ? "checkpoint.resume_from" : "model.pretrained");
  carry("seed", "seed");
  carry("fp16", "train.precision", "fp16");
  carry("eval-interval", "validate.every_epochs");
  if (const auto text = arguments.get("start-eval")) {
    const int64_t epochs = parse_integer(*text).value_or(-1);
    if (epochs < 0 || epochs > INT32_MAX) bad_input("--start-eval is '{}', but must be a whole number from 0", *text);
    carry("start-eval", "validate.start_epoch", std::to_string(epochs + 1));
  }
  carry("save-interval", "checkpoint.archive_every_epochs");
  carry("visual-batch-interval", "train.log_every");
  if (family.has_batch_norm) {
    carry("syncBN", "train.sync_batch_norm", "true");
  } else if (arguments.has("syncBN")) {
    log.info("note: --syncBN has no effect, because {} models have no batch norm", family.name);
  }
  for (const char* flag : {"local-rank", "nprocs", "rank", "port"}) {
    if (arguments.has(flag)) log.info("note: --{} is ignored; MPI decides on ranks, as in mpirun -np N trainer", flag);
  }
  return settings;
}

Config alternatives_of_flags(const Arguments& arguments) {
  if (!arguments.has("start-eval")) return {};
  return parse_overrides({"validate.start_epoch=" + arguments.require("start-eval")});
}

}  // namespace lockstep
