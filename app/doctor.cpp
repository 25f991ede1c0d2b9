#include "lib/bench/doctor/doctor.h"

#include "app/configuration.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

ExitStatus run_doctor(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  const auto json = world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (json) check_json_output(*json);
  doctor::Request request{.trains = arguments.has("config"), .folder = arguments.get("dir").value_or(".")};
  if (const auto minutes = arguments.get("minutes")) {
    request.minutes = parse_real(*minutes).value_or(0);
    if (request.minutes <= 0) bad_input("--minutes is '{}', but must be a number above 0", *minutes);
  }
  if (const auto path = arguments.get("baseline")) {
    request.baseline = parse_json(
        broadcast_bytes(world.comm, world.comm.is_root() ? read_file(*path) : "", {"reading the baseline"}), *path);
    if (!request.baseline.contains("typical")) bad_input("--baseline {} is not from trainer doctor --json", *path);
  }

  const Configuration given(arguments, arguments.words, world.comm, context.families);
  RunSettings job(given.with_default_data(), context.families);
  const Json report = doctor::examine(request, job, given.bench, world, context.log);
  if (json) write_json(*json, report);
  return report["healthy"] == true ? ExitStatus::finished : ExitStatus::failed;
}

}  // namespace

Command doctor_command() {
  return {
      "doctor",
      "Check the launch and the hardware, and name what is slow",
      "[-f CONFIG] [--json FILE] [--baseline FILE] [--minutes N] [KEY=VALUE ...]",
      "With -f, the doctor also reads the recipe's data and times some training steps.\n"
      "Exit status: 0 if nothing stands out, else 1.\n"
      "Example: mpirun -np 2 trainer doctor --json healthy.json",
      {config_flag(),
       {"json", "FILE", "Also write all measurements to this JSON file"},
       {"baseline", "FILE", "Compare with the --json file of an earlier, healthy launch"},
       {"minutes", "N", "Run the compute test for this many minutes, to reveal thermal throttling"},
       {"dir", "DIR", "The folder whose storage is measured if no packed data is named (default: the current folder)"}},
      run_doctor};
}

}  // namespace lockstep
