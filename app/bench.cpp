#include "app/configuration.h"
#include "lib/bench/result_file.h"
#include "lib/bench/throughput.h"

namespace lockstep {
namespace {

ExitStatus run_bench(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  std::vector<std::string> words = arguments.words;
  std::string kind = "train";
  if (!words.empty() && words.front().find('=') == std::string::npos) {
    kind = words.front();
    words.erase(words.begin());
  }
  if (kind != "train" && kind != "data") bad_input("unknown benchmark '{}'; there are train and data", kind);

  const Configuration given(arguments, words, world.comm, context.families);
  Job job(given.job, context.families);
  if (job.data.path.empty() && job.data.source.kind.empty()) job.data.path = DataSettings::kSynthetic;
  std::optional<ResultEntry> entry;
  if (const auto output = arguments.get("output"); output && world.comm.is_root()) {
    entry.emplace(*output, kind == "train" ? job.family->model_name() : kind, world.comm.size());
  }

  const auto measure = kind == "train" ? bench_training : bench_data;
  const Json measurements = measure(job, given.bench, world, context.log, [&] {
    if (entry) entry->check(job, arguments.has("force"));
  });
  if (entry) entry->write(job, measurements);
  return ExitStatus::finished;
}

}  // namespace

Command bench_command() {
  return {
      "bench",
      "Measure training steps, or the loader alone",
      "[train|data] [-f CONFIG] [--output FILE] [KEY=VALUE ...]",
      "Example: mpirun -np 2 trainer bench -f config/classification/resnet50.yaml data.path=synthetic bench.steps=10",
      {config_flag(),
       {"output", "FILE", "Add the result to this JSON file"},
       {"force", "", "Replace a result that was measured with other settings"}},
      run_bench};
}

}  // namespace lockstep
