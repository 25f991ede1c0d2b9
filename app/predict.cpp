#include <ATen/Context.h>

#include <set>

#include "app/trained_model.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/data/notice_log.h"
#include "lib/formats/unread_formats.h"
#include "lib/train/step/model_buffers.h"

namespace lockstep {
namespace {

struct Prediction {
  std::vector<Path> inputs;
  std::vector<Path> outputs;
};

/// The outputs of a folder's files keep their relative paths under the output folder.
std::vector<Prediction> list_predictions(const std::vector<Path>& inputs, const Path& folder,
                                         const TrainedModel& trained) {
  std::vector<Prediction> predictions;
  std::set<Path> channels;  // A sample with a file for each channel is listed only once.
  const auto add = [&](const Path& input, const Path& name) {
    const PredictionFiles files = trained.loops[0]->prediction_files(input);
    if (files.inputs.empty()) return false;
    if (files.inputs.size() > 1 && !channels.insert(files.inputs[0]).second) return true;
    Prediction& prediction = predictions.emplace_back(Prediction{files.inputs, {}});
    for (const std::string& output : files.outputs) prediction.outputs.push_back(folder / name.parent_path() / output);
    return true;
  };
  for (const Path& input : inputs) {
    if (!exists(input)) bad_input("{} does not exist", input.string());
    bool found = !is_directory(input) && add(input, input.filename());
    for (const Path& name : is_directory(input) ? list_files(input) : std::vector<Path>()) {
      const bool is_input = add(input / name, name);
      found |= is_input;
      if (!is_input && !note_unread_format(input / name))
        note("not an input", input / name,
             fmt::format("passed over, because a {} model does not read files with that ending",
                         trained.job->family_name));
    }
    if (!found) refuse_unread_format(input);
    if (!found) bad_input("{} is no input for a {} model, and holds none", input.string(), trained.job->family_name);
  }
  return predictions;
}

void check_outputs(const std::vector<Prediction>& predictions, bool force) {
  std::set<Path> inputs;
  for (const Prediction& prediction : predictions) {
    for (const Path& input : prediction.inputs) inputs.insert(canonical(input));
  }
  std::map<Path, Path> sources;
  for (const auto& [files, outputs] : predictions) {
    const Path& input = files[0];
    for (const Path& output : outputs) {
      if (const auto [earlier, is_first] = sources.emplace(output, input); !is_first) {
        bad_input(
            "{} and {} would both give {}; name the folder that holds both, or predict them into different folders",
            earlier->second.string(), input.string(), output.string());
      }
      if (!exists(output)) continue;
      if (inputs.contains(canonical(output)))
        bad_input("{} is an input, and would be replaced; choose another -o", output.string());
      if (!force) bad_input("{} exists; choose another -o, or pass --force to replace it", output.string());
    }
  }
}

ExitStatus run_predict(const Arguments& arguments, const Context& context) {
  constexpr Label kPredicting{"predicting"};
  Communicator& comm = context.world.comm;
  const Path folder = arguments.require("output-dir");
  const auto [inputs, assignments] = separate_paths_and_settings(arguments.words);
  if (inputs.empty()) bad_input("trainer predict needs files or folders to predict; --help shows an example");

  const TrainedModel trained(arguments, assignments, context);
  const std::vector<Prediction> predictions = list_predictions(inputs, folder, trained);
  log_notices(context.log);
  if (comm.is_root()) check_outputs(predictions, arguments.has("force"));
  barrier(comm, kPredicting);

  // A model that writes its buffers or draws random numbers even in evaluation mode must not depend on the rank count.
  nn::BufferChanges buffers;
  for (const auto& model : trained.loops) {
    for (const auto& [key, buffer] : buffers_written_in_place(model->module())) buffers.add(buffer);
  }
  buffers.save();

  // Each rank predicts one file at a time, so that rank 0 can report them in order.
  for (size_t mine = comm.rank(); mine - comm.rank() < predictions.size(); mine += comm.size()) {
    std::string line;
    if (mine < predictions.size()) {
      const auto& [files, outputs] = predictions[mine];
      make_folders(outputs.front().parent_path());
      buffers.restore();
      at::manual_seed(make_key(Purpose::validate, mine));
      line = fmt::format("{}: {}", files[0].string(), trained.loops[0]->predict(trained.loops, files, outputs));
    }
    for (const std::string& each : gather_bytes(comm, line, kPredicting)) {
      if (!each.empty()) context.log.info("{}", each);
    }
  }
  log_notices_of_all_ranks(comm, context.log);
  context.log.info("wrote {} to {}", format_count(std::ssize(predictions), "prediction"), folder.string());
  return ExitStatus::finished;
}

}  // namespace

Command predict_command() {
  return {"predict",
          "Run a trained model on files, or on all suitable files in folders",
          "--ckpt FILE INPUT... -o DIR [KEY=VALUE ...]",
          "Example: mpirun -np 2 trainer predict --ckpt runs/small/checkpoints/best.safetensors photos -o predictions",
          {{"ckpt", "FILE", "A checkpoint or a file of weights; for volumes, repeat the flag to average several models",
            0, /*repeats=*/true},
           {"output-dir", "DIR", "The folder for the predictions, which are named after the inputs", 'o'},
           config_flag(),
           {"force", "", "Replace predictions that already exist"}},
          run_predict};
}

}  // namespace lockstep
