#include "app/compat/reference_checkpoints.h"

#include "lib/weights/torch_file.h"

namespace lockstep {
namespace {

constexpr const char* kBasis = "model.basis";
/// Marks weights in the upsampling script's layout that Lockstep has trained with another basis than the script's.
constexpr const char* kPerPointMark = "lockstep_per_point_basis";

std::string value_of(const Config& settings, const std::string& key) {
  return settings.contains(key) && !settings.at(key).items.empty() ? settings.at(key).items[0] : "";
}

/// The numbers beside the state dict tell which script has saved a file. Faults are left to the code that loads it.
Json numbers_in(const Path& file) try {
  const std::string bytes = read_file(file);
  return is_torch_file(bytes) ? Json(parse_torch_checkpoint(bytes).numbers) : Json::object();
} catch (const InputError&) {
  return Json::object();
}

}  // namespace

Config settings_for_weights(const Path& file, const Config& given, const Context& context) {
  const std::string family = value_of(given, "family");
  if (file.empty() || (family != "points" && family != "forecasting")) return {};
  Communicator& comm = context.world.comm;
  const Json numbers = parse_json_or_null(
      broadcast_bytes(comm, comm.is_root() ? to_text(numbers_in(file)) : "", {"reading the weights"}));
  if (family == "forecasting" && numbers.contains("start_epoch")) {
    bad_input(
        "{} is a checkpoint of the Auto-Trajectory-Prediction-Devkit, whose weights do not fit Lockstep's models; "
        "leave "
        "it out to train from scratch, or name a checkpoint that Lockstep has saved",
        file.string());
  }
  if (family != "points" || !numbers.contains("epoch_index") || numbers.contains(kPerPointMark)) return {};
  const std::string basis = value_of(given, kBasis);
  if (basis.empty()) {
    context.log.info("note: {} has the layout of the upsampling script, whose weights need model.basis=released",
                     file.string());
    return parse_overrides({"model.basis=released"});
  }
  if (basis != "released") {
    context.log.warn(
        "{} has the layout of the upsampling script, but model.basis is {}, which computes another function; set "
        "model.basis=released to get the script's results",
        file.string(), basis);
  }
  return {};
}

void write_for_script(const Path& path, const Checkpoint& checkpoint, Log& log) {
  const RunState& state = checkpoint.state;
  const Config settings = parse_config(checkpoint.settings, "the checkpoint");
  const std::string family = value_of(settings, "family");
  const auto score = [&](const char* name) { return state.val.is_object() ? state.val.value(name, 0.0) : 0.0; };
  NamedTensors of_ddp;
  for (const auto& [key, tensor] : checkpoint.model) of_ddp["module." + key] = tensor;

  if (family == "classification") {
    if (value_of(settings, "model.inception.form") == "script" && value_of(settings, "model.arch") == "inception_v3")
      log.warn(
          "the keys of this Inception-v3 follow torchvision's naming, so the script's own class may not load them");
    write_torch_checkpoint(
        path, "state_dict", of_ddp,
        {{"epoch", state.epoch}, {"arch", value_of(settings, "model.arch")}, {"best_acc1", 100 * score("top1")}});
  } else if (family == "segmentation") {
    write_torch_checkpoint(path, "model_state_dict", checkpoint.model,
                           {{"epoch", state.epoch}, {"miou", score("miou")}});
  } else if (family == "points") {
    Json beside = {{"epoch_index", state.epoch}, {"best_metrics", score("chamfer")}};
    if (value_of(settings, kBasis) != "released") {
      beside[kPerPointMark] = 1;
      log.warn(
          "the script computes another basis than model.basis=per_point, so it will give other results than Lockstep");
    }
    write_torch_checkpoint(path, "model", of_ddp, beside);
  } else if (family == "volume") {
    write_torch_file(path, checkpoint.model);
  } else {
    bad_input("no reference script loads the weights of a {} model; leave out --for-script", family);
  }
}

}  // namespace lockstep
