#include <fmt/ranges.h>

#include "app/acceptance.h"
#include "app/compat/reference_modes.h"
#include "app/configuration.h"
#include "lib/bench/collectives.h"
#include "lib/bench/result_file.h"
#include "lib/bench/throughput.h"
#include "lib/device/cpu.h"
#include "lib/report/scaling.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

ExitStatus show_table(const std::vector<std::string>& files, const Arguments& arguments, const Context& context) {
  if (files.size() != 1) bad_input("trainer bench table takes one FILE of results, but got {}", files.size());
  if (!context.world.comm.is_root()) return ExitStatus::finished;
  const auto plot = arguments.get("plot");
  if (plot && Path(*plot).extension() != ".svg") bad_input("--plot {} must end in .svg", *plot);
  const std::vector<Scaling> models = Scaling::read(files[0]);
  for (const Scaling& scaling : models) {
    context.log.info("{}", scaling.model);
    for (const auto& cells : scaling.table()) context.log.info("{:>14}", fmt::join(cells, ""));
    if (!scaling.differing_settings.empty())
      context.log.warn("the rows were measured with different {}", fmt::join(scaling.differing_settings, ", "));
  }
  if (plot) write_atomically(*plot, efficiency_chart(models).to_svg());
  return ExitStatus::finished;
}

ExitStatus run_bench(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  std::vector<std::string> words = arguments.words;
  std::string kind = "train";
  if (!words.empty() && words.front().find('=') == std::string::npos) {
    kind = words.front();
    words.erase(words.begin());
  }
  if (kind == "table") return show_table(words, arguments, context);
  const bool repeats = kind == "suite" || kind == "target";
  if (kind != "train" && kind != "data" && kind != "collectives" && !repeats)
    bad_input("unknown benchmark '{}'; there are train, data, collectives, suite and target, and table shows results",
              kind);
  if (arguments.has("plot")) bad_input("--plot belongs to trainer bench table");
  for (const char* flag : {"baseline", "tolerance"}) {
    if (arguments.has(flag) && kind != "suite") bad_input("--{} belongs to trainer bench suite", flag);
  }
  for (const char* flag : {"repeats", "dir"}) {
    if (arguments.has(flag) && !repeats)
      bad_input("--{} belongs to trainer bench suite and trainer bench target", flag);
  }
  if (repeats && arguments.has("trace")) bad_input("only trainer bench train can write a trace");
  if (repeats) return (kind == "suite" ? run_suite : run_time_to_target)(arguments, words, context);

  if (const auto trace = arguments.get("trace")) words.push_back("bench.trace=" + *trace);
  const Configuration given(arguments, words, world.comm, context.families);
  if (!given.bench.trace.empty() && kind != "train") bad_input("only trainer bench train can write a trace");
  if (!given.bench.trace.empty() && world.comm.is_root()) check_json_output(given.bench.trace);
  RunSettings settings(given.with_default_data(), context.families);
  std::optional<ResultEntry> entry;
  if (const auto output = arguments.get("output"); output && world.comm.is_root()) {
    entry.emplace(*output, kind == "train" ? reference_result_key(settings) : kind, world.comm.size());
  }
  const auto check_entry = [&] {
    if (entry) entry->check(settings, arguments.has("force"));
  };

  Json measurements;
  if (kind == "collectives") {
    check_entry();
    world.watch(settings.train.deadlines());
    world.devices.open(settings.train.where, world.topology, world.alarm);
    prepare_cpu(compute_threads(settings, world));
    measurements = bench_collectives(given.bench, world, context.log);
    if (measurements["wrong_values"] != 0)
      fail("{} values came out wrong; do not train on these hosts", to_text(measurements["wrong_values"]));
  } else {
    measurements =
        (kind == "train" ? bench_training : bench_data)(settings, given.bench, world, context.log, check_entry);
  }
  if (kind == "train") note_reference_difference(settings, measurements);
  if (entry) entry->write(settings, measurements, arguments.has("force"));
  return ExitStatus::finished;
}

}  // namespace

Command bench_command() {
  return {
      "bench",
      "Measure the throughput of training, data loading or collectives, or run the acceptance suite",
      "[train|data|collectives] [-f CONFIG] [--output FILE] [KEY=VALUE ...]\n       trainer bench table FILE [--plot "
      "FILE.svg]\n       trainer bench suite [--repeats N] [--output FILE] [--baseline FILE --tolerance SHARE]"
      "\n       trainer bench target -f CONFIG validate.target=SCORE [--repeats N] [--output FILE]",
      "Example: mpirun -np 2 trainer bench -f config/classification/resnet50.yaml data.path=synthetic bench.steps=10",
      {config_flag(),
       {"output", "FILE", "Add the result to this JSON file"},
       {"force", "", "Replace a result that was measured with other settings"},
       {"trace", "FILE", "Write a Chrome trace of all ranks' steps"},
       {"repeats", "N",
        "With `suite`, how often each figure is measured (default: 5); with `target`, the number of seeds (default: "
        "3)"},
       {"baseline", "FILE", "With `suite`, an earlier result; the exit status is 1 if a figure falls short of it"},
       {"tolerance", "SHARE", "With --baseline, the share by which a figure may fall short (default: 0.1)"},
       {"dir", "DIR",
        "With `suite`, the folder whose storage is measured (default: the current folder); with `target`, the folder "
        "of the runs"},
       {"plot", "FILE.svg", "With `table`, also draw the scaling efficiency into this SVG file"}},
      run_bench};
}

}  // namespace lockstep
