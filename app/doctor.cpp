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
  RunSettings job(given.job, context.families);
  if (job.data.path.empty() && job.data.source.kind.empty()) job.data.path = DataSettings::kSynthetic;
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
      "With -f it reads that recipe's data and takes some of its steps. Exit status: 0 if nothing stands out, else 1.\n"
      "Example: mpirun -np 2 trainer doctor --json healthy.json",
      {config_flag(),
       {"json", "FILE", "Also write all measurements there"},
       {"baseline", "FILE", "Compare with the --json of a launch that was sound"},
       {"minutes", "N", "Compute for this long, to see throttling"},
       {"dir", "DIR", "Where to measure storage, without packed data (default: here)"}},
      run_doctor};
}

}  // namespace lockstep
