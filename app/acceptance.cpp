#include "app/acceptance.h"

#include "app/configuration.h"
#include "lib/bench/suite/suite.h"
#include "lib/bench/suite/workloads.h"
#include "lib/bench/system.h"
#include "lib/core/text.h"
#include "lib/device/cpu.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/run.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

int64_t read_repeats(const Arguments& arguments, int64_t usual) {
  constexpr int64_t kMost = 1000;
  const int64_t repeats = arguments.has("repeats") ? parse_integer(arguments.require("repeats")).value_or(0) : usual;
  if (repeats < 1 || repeats > kMost)
    bad_input("--repeats is '{}', but must be a whole number from 1 to {}", arguments.require("repeats"), kMost);
  return repeats;
}

/// An earlier result of the same kind may be replaced.
std::optional<Path> check_output(const Arguments& arguments, const std::function<bool(const Json&)>& is_of_this_kind,
                                 const Context& context) {
  if (!arguments.has("output") || !context.world.comm.is_root()) return std::nullopt;
  Path output = arguments.require("output");
  check_json_output(output);
  if (!is_regular_file(output) || is_empty(output) || arguments.has("force")) return output;
  if (std::error_code absent; equivalent(output, arguments.get("baseline").value_or(""), absent))
    bad_input("--output {} is the baseline; choose another file, or pass --force to replace it", output.string());
  if (!is_of_this_kind(parse_json_or_null(read_file(output))))
    bad_input("--output {} holds something else; choose another file, or pass --force to replace it", output.string());
  return output;
}

void read_baseline(const Arguments& arguments, Communicator& comm, suite::Request& request, SuiteResult& result) {
  if (arguments.has("tolerance") && !arguments.has("baseline"))
    bad_input("--tolerance needs a --baseline to compare with");
  if (!arguments.has("baseline")) return;
  const std::string share = arguments.get("tolerance").value_or("0.1");
  result.tolerance = parse_real(share).value_or(-1);
  if (result.tolerance < 0 || result.tolerance >= 1)
    bad_input("--tolerance is '{}', but must be a share from 0 to below 1, such as 0.1 for 10 %", share);
  result.baseline = arguments.require("baseline");
  constexpr int64_t kMostBytes = 256 << 20;
  const std::string text =
      broadcast_bytes(comm, comm.is_root() ? read_file(result.baseline, kMostBytes) : "", {"reading the baseline"});
  request.baseline = SuiteResult::parse(parse_json(text, result.baseline), "--baseline " + result.baseline);
}

}  // namespace

ExitStatus run_suite(const Arguments& arguments, const std::vector<std::string>& words, const Context& context) {
  World& world = context.world;
  if (arguments.has("config"))
    bad_input("trainer bench suite takes no recipe; it trains its own models on generated data");
  for (const auto& [key, value] : parse_overrides(words)) {
    if (!key.starts_with("train.") && !key.starts_with("bench.") && key != "data.workers")
      bad_input("trainer bench suite takes only data.workers and settings under train and bench, but got {}", key);
  }
  suite::Request request{.repeats = read_repeats(arguments, suite::Request().repeats),
                         .folder = arguments.get("dir").value_or(".")};
  SuiteResult result{.settings = words};
  read_baseline(arguments, world.comm, request, result);
  const std::optional<Path> output = check_output(arguments, SuiteResult::is_in, context);
  if (world.comm.is_first_on_host()) {
    if (!is_directory(request.folder)) bad_input("--dir {} is not a folder", request.folder.string());
    with_context("--dir", [&] { check_writable(request.folder / "suite"); });
  }

  const RunSettings common(Configuration(arguments, words, world.comm).with_default_data(), context.families);
  world.watch(common.train.deadlines());
  world.devices.open(common.train.where, world.topology, world.alarm);
  request.threads = compute_threads(common, world);
  prepare_cpu(request.threads);
  for (const FamilyEntry& family : context.families) {
    std::vector<std::string> settings = suite::workload_of(family.name, world.devices.device().is_gpu());
    settings.insert(settings.end(), words.begin(), words.end());
    const Configuration given(arguments, settings, world.comm);
    request.trainings.emplace_back(given.job, given.bench, context.families);
  }
  suite::run(std::move(request), world, context.log, result);
  if (output) write_json(*output, result.to_json());
  return result.has_passed() ? ExitStatus::finished : ExitStatus::failed;
}

ExitStatus run_time_to_target(const Arguments& arguments, const std::vector<std::string>& words,
                              const Context& context) {
  World& world = context.world;
  const Path recipe = arguments.require("config");
  const Configuration given(arguments, words, world.comm, context.families);
  const RunSettings first(given.job, context.families);
  if (!first.validate.target) bad_input("trainer bench target needs the score to reach, as in validate.target=0.9");
  const int64_t repeats = read_repeats(arguments, 3);
  const auto output =
      check_output(arguments, [](const Json& json) { return json.contains("seconds_to_target"); }, context);
  const Path folder = arguments.get("dir").value_or("runs" / recipe.stem() += "-target");

  Json by_seed = Json::object();
  Measured seconds;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    const std::string seed = std::to_string(first.seed + repeat);
    const RunPaths paths{folder / ("seed" + seed)};
    RunSettings settings(overlay(given.job, parse_overrides({"seed=" + seed})), context.families);
    Log log(world.comm.is_root());
    if (const ExitStatus status = train(settings, paths.folder, world, log, {.pauses_on_signals = true});
        status != ExitStatus::finished)
      return status;
    world.alarm.set_witness({});  // A later error is not that run's.
    // A request to stop that came too late for that run would cut the next one's validations short.
    if (repeat + 1 < repeats && on_any_rank(world.comm, world.watchdog->has_heard_of_signal(), {"the vote on pausing"}))
      return ExitStatus::paused;
    by_seed[seed] = broadcast_json(
        world.comm, world.comm.is_root() ? read_json(paths.summary()).value("seconds_to_target", Json()) : Json(),
        {"reading the summary"});
    // A run that misses the target counts as the slowest, so that leaving it out cannot improve the median.
    seconds.values.push_back(by_seed[seed].is_null() ? INFINITY : by_seed[seed].get<double>());
  }
  const auto missed = std::ranges::count(seconds.values, INFINITY);
  context.log.info("\n{} of {} reached validate.target={}{}", repeats - missed, format_count(repeats, "seed"),
                   *first.validate.target,
                   std::isfinite(seconds.median())
                       ? fmt::format("; the median time is {:.1f} s, and the shortest {:.1f} s", seconds.median(),
                                     std::ranges::min(seconds.values))
                       : "");
  if (output) {
    const auto if_finite = [](double value) { return std::isfinite(value) ? Json(value) : Json(); };
    write_json(*output, {{"target", *first.validate.target},
                         {"seconds_to_target", if_finite(seconds.median())},
                         {"spread", if_finite(missed > 0 ? NAN : seconds.spread())},
                         {"by_seed", by_seed},
                         {"system", describe_system(world)}});
  }
  return std::isfinite(seconds.median()) ? ExitStatus::finished : ExitStatus::failed;
}

}  // namespace lockstep
