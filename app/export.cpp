#include "app/compat/reference_checkpoints.h"
#include "app/run_folders.h"
#include "app/trained_model.h"
#include "lib/core/text.h"
#include "lib/family/model_state.h"
#include "lib/weights/safetensors.h"
#include "lib/weights/torch_file.h"

namespace lockstep {
namespace {

ExitStatus run_export(const Arguments& arguments, const Context& context) {
  const Path given = arguments.require("ckpt");
  const Path output = arguments.require("output");
  if (!arguments.words.empty()) bad_input("unexpected argument '{}'; --help shows an example", arguments.words[0]);
  const bool for_torch_load = output.extension() == ".pth" || output.extension() == ".pt";
  if (!for_torch_load && output.extension() != ".safetensors")
    bad_input("-o {} must end in .safetensors or .pth", output.string());
  if (!for_torch_load && arguments.has("for-script"))
    bad_input("with --for-script, -o {} must end in .pth", output.string());
  if (!context.world.comm.is_root()) return ExitStatus::finished;

  const std::vector<Path> sources = find_checkpoints(given, context.log);
  if (sources.size() > 1) bad_input("{} holds {} folds; export one at a time", given.string(), sources.size());
  const Path& source = sources.front();
  Checkpoint checkpoint = Checkpoint::read(source);
  checkpoint.model = without_private_tensors(std::move(checkpoint.model));
  check_writable(output);
  if (exists(output) && equivalent(source, output))
    bad_input("{} is the checkpoint itself; choose another -o", output.string());
  if (exists(output) && !arguments.has("force"))
    bad_input("{} exists; choose another -o, or pass --force to replace it", output.string());
  if (arguments.has("for-script")) {
    write_for_script(output, checkpoint, context.log);
  } else if (for_torch_load) {
    write_torch_file(output, checkpoint.model);
  } else {
    const Json about = {
        {"settings", checkpoint.settings}, {"data", checkpoint.state.data}, {"step", checkpoint.state.step}};
    Safetensors file{checkpoint.model, {{"format", "pt"}, {kExportKey, to_text(about)}}};
    store_graph(checkpoint.graph, file.metadata);
    write_safetensors(output, file);
  }
  context.log.info("wrote {} of step {} to {}; weights hash {}", format_count(std::ssize(checkpoint.model), "tensor"),
                   checkpoint.state.step, output.string(), weights_hash(checkpoint.model));
  return ExitStatus::finished;
}

}  // namespace

Command export_command() {
  return {"export",
          "Write a checkpoint's weights as a state dict for PyTorch",
          "--ckpt RUN -o FILE",
          "Example: trainer export --ckpt runs/resnet50 -o resnet50.pth",
          {{"ckpt", "RUN", "A checkpoint, or a run whose best checkpoint to export"},
           {"output", "FILE", "The file to write: .safetensors, or .pth for torch.load", 'o'},
           {"for-script", "",
            "Wrap the state dict, and add the prefix 'module.', as the family's reference script expects"},
           {"force", "", "Replace the output file if it exists"}},
          run_export};
}

}  // namespace lockstep
