#include "app/compat/reference_flags.h"

#include "lib/core/text.h"

namespace lockstep {

std::vector<Flag> reference_flags() {
  return {{"ckpt", "FILE", "Start from these weights; with --resume, go on from this checkpoint", 'c'},
          {"resume", "", "Alone it changes nothing: a run in the folder always goes on"},
          {.name = "pretrained", .value = "FILE", .help = "model.pretrained", .aliases = {"-pre"}},
          {.name = "seed", .value = "N", .help = "seed", .aliases = {"-se"}},
          {"fp16", "", "train.precision=fp16"},
          {"syncBN", "", "train.sync_batch_norm=true"},
          {"eval-interval", "EPOCHS", "validate.every_epochs", 'e'},
          {.name = "start-eval", .value = "EPOCH", .help = "validate.start_epoch", .aliases = {"-ste"}},
          {"save-interval", "EPOCHS", "checkpoint.archive_every_epochs", 's'},
          {"visual-batch-interval", "STEPS", "train.log_every", 'v'},
          {"local-rank", "N", "Ignored, because MPI decides; so are the next three"},
          {"nprocs", "N", ""},
          {"rank", "N", ""},
          {"port", "N", ""}};
}

Config settings_of_flags(const Arguments& arguments, const FamilyEntry& family, Log& log) {
  Config settings;
  const auto carry = [&](const std::string& flag, const std::string& key, const std::string& value = "") {
    if (arguments.has(flag)) settings[key] = {{value.empty() ? arguments.require(flag) : value}, false, "--" + flag};
  };
  if (arguments.has("ckpt") && arguments.has("pretrained") && !arguments.has("resume"))
    bad_input("--ckpt and --pretrained both give the first weights; leave one out, or add --resume");
  carry("pretrained", "model.pretrained");
  carry("ckpt", arguments.has("resume") ? "checkpoint.resume_from" : "model.pretrained");
  carry("seed", "seed");
  carry("fp16", "train.precision", "fp16");
  carry("eval-interval", "validate.every_epochs");
  carry("start-eval", "validate.start_epoch");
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

}  // namespace lockstep
