#include "app/configuration.h"
#include "lib/train/run.h"

namespace lockstep {
namespace {

ExitStatus run_train(const Arguments& arguments, const Context& context) {
  const Path recipe = arguments.require("config");
  Job job(Configuration(arguments, arguments.words, context.world.comm).job, context.families);
  return train(job, arguments.get("output-dir").value_or("runs" / recipe.stem()), context.world, context.log);
}

}  // namespace

Command train_command() {
  return {"train",
          "Train a model, or continue the run that is in the folder",
          "-f CONFIG [-o RUN] [KEY=VALUE ...]",
          "Exit status: 0 finished, 2 bad input, 75 paused (run it again), 1 anything else.\n"
          "Example: mpirun -np 2 trainer -f config/classification/fashion.yaml -o runs/longer train.epochs=4",
          {config_flag(), {"output-dir", "RUN", "The run folder (default: runs/ and the recipe's name)", 'o'}},
          run_train};
}

}  // namespace lockstep
