#include "lib/bench/self_test.h"

#include <unistd.h>

#include "app/configuration.h"
#include "lib/core/clock.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

ExitStatus run_self_test(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  arguments.require("config");
  const auto json = world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (json) check_json_output(*json);
  const Configuration given(arguments, arguments.words, world.comm);
  const std::string name = fmt::format("selftest-{:.0f}-{}", unix_seconds(), getpid());
  const Path scratch =
      Path(arguments.get("output-dir").value_or(".")) / broadcast_bytes(world.comm, name, {"the self-test"});

  const Json results = self_test(given.job, context.families, scratch, world, context.log);
  if (json) write_json(*json, results);
  const auto count = [&](const char* result) {
    return std::ranges::count_if(results, [&](const Json& line) { return line.at("result") == result; });
  };
  context.log.info("{} passed, {} failed, {} skipped", format_count(count("ok"), "check"), count("failed"),
                   count("skipped"));
  if (count("failed") > 0) {
    context.log.info("the runs are kept in {}", scratch.string());
    return ExitStatus::failed;
  }
  if (world.comm.is_root()) remove_all(scratch);
  return ExitStatus::finished;
}

}  // namespace

Command self_test_command() {
  return {"selftest",
          "Check collectives, CUDA graphs, resuming and each precision on these ranks",
          "-f CONFIG [-o DIR] [--json FILE] [KEY=VALUE ...]",
          "Exit status: 0 if no check failed, else 1.\n"
          "Example: mpirun -np 4 trainer selftest -f config/selftest.yaml",
          {config_flag(),
           {"output-dir", "DIR", "Where to create the scratch folder (default: the current folder)", 'o'},
           {"json", "FILE", "Also write the results to this JSON file"}},
          run_self_test};
}

}  // namespace lockstep
