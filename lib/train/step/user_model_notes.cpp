#include "lib/train/step/user_model_notes.h"

#include <fmt/ranges.h>

#include "lib/graph/exported_model.h"
#include "lib/nn/script.h"
#include "lib/ops/tuning.h"

namespace lockstep {

std::optional<std::string> why_model_cannot_replay(const torch::nn::Module& model) {
  if (nn::Script::in(model)) return "a TorchScript model may read values back from the GPU or branch on them";
  const auto exported = graph::ExportedModel::in(model);
  if (!exported) return std::nullopt;
  const std::optional<std::string>& node = exported->read_back();
  return node ? std::optional(*node + " reads a value back from the GPU") : std::nullopt;
}

void describe_exported_model(const torch::nn::Module& model, Log& log) {
  const auto exported = graph::ExportedModel::in(model);
  if (!exported) return;
  const std::string& file = exported->file_name();
  const std::string share = exported->coverage().tuned_percentage();
  if (!ops::are_tuned_kernels_enabled() || exported->options().dtype() == at::kDouble) {
    log.info("{}: 0% of the arithmetic runs on tuned kernels; with train.tuned_kernels, and not in fp64, {} would",
             file, share);
  } else {
    log.info("{}: {} of the arithmetic runs on tuned kernels{}; `trainer inspect` lists the rest", file, share,
             exported->options().device().is_cpu() ? "" : ", which on a GPU are cuDNN's, cuBLAS's and the fused norms");
  }
  if (exported->example_target() != nullptr)
    log.info(
        "{}: training uses the file's own loss, to which the settings loss.* do not apply; validation reports the "
        "family's loss",
        file);
  for (const std::string& warning : exported->warnings()) log.warn("{}: {}", file, warning);
}

void warn_of_dropped_outputs(const torch::nn::Module& model, Log& log) {
  const auto script = nn::Script::in(model);
  if (!script || script->dropped_outputs().empty()) return;
  log.warn(
      "the model's outputs {} are dropped, because model.arch=script applies the family's loss to the logits alone; to "
      "train with them, give lockstep_export.save a loss and set model.arch=exported",
      script->dropped_outputs());
}

}  // namespace lockstep
