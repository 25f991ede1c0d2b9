#include "lib/bench/suite/suite.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <set>

#include "lib/bench/system.h"
#include "lib/core/clock.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"

namespace lockstep::suite {
namespace {

struct Probe {
  std::function<void()> measure;
  std::vector<std::string> figures;  ///< Known after the first repeat.
};

std::vector<Probe> list_probes(Request& request, World& world, SuiteResult& result) {
  std::vector<Probe> probes{{[&] { measure_compute(request.threads, world, result); }},
                            {[&] { measure_memory(world, result); }}};
  if (world.comm.size() > 1) {
    probes.push_back({[&] { measure_links(world, result); }});
    probes.push_back({[&] { measure_collectives(world, result); }});
  } else {
    result.notes.emplace_back("one rank has no links or collectives to measure");
  }
  probes.push_back({[&] { measure_storage(request.folder, world, result); }});
  for (Training& training : request.trainings) probes.push_back({[&] { training(world, result); }});
  return probes;
}

/// The probes take turns, so that a slow minute of the machine does not fall on one figure.
void repeat(std::vector<Probe>& probes, int64_t repeats, Log& log, SuiteResult& result) {
  for (int64_t number = 1; number <= repeats; ++number) {
    log.info("repeat {} of {}", number, repeats);
    for (Probe& probe : probes) {
      pulse::enter({"running the suite"}, pulse::Pace::slow);
      const size_t known = result.figures.size();
      probe.measure();
      for (const SuiteFigure& figure : std::span(result.figures).subspan(known)) probe.figures.push_back(figure.name);
    }
  }
}

void print(const SuiteResult& result, Log& log) {
  log.info("\n{:24}{:>20}{:>8}{:>20}{:>20}", "figure", "whole job", "spread", "typical node", "slowest node");
  for (const SuiteFigure& figure : result.figures) {
    const auto slowest =
        std::ranges::min_element(figure.by_node, {}, [](const auto& node) { return node.second.median(); });
    log.info("{:24}{:>20}{:>7.0f}%{}", figure.name, figure.format(figure.of_job.median()), 100 * figure.of_job.spread(),
             figure.by_node.empty() ? ""
                                    : fmt::format("{:>20}{:>20} {}", figure.format(figure.typical_node()),
                                                  figure.format(slowest->second.median()), slowest->first));
  }
  std::set<std::string> reasons;
  for (const auto& [family, energy] : result.energy.items()) {
    if (energy.at("joules_per_sample").is_number())
      log.info("energy of {}: {:.4g} J a sample, from {}", family, energy.at("joules_per_sample").get<double>(),
               fmt::join(energy.at("sources").get<std::vector<std::string>>(), " and "));
    if (energy.at("reason").is_string()) reasons.insert(energy.at("reason").get<std::string>());
  }
  for (const std::string& reason : reasons) log.info("energy: {}", reason);
  for (const std::string& note : result.notes) log.info("note: {}", note);
  log.info("\n{}", result.verdict());
  for (const std::string& message : result.wrong) log.info("  - {}", message);
  for (const Shortfall& shortfall : result.shortfalls) log.info("  - {}", result.describe(shortfall, "the baseline's"));
}

}  // namespace

void run(Request request, World& world, Log& log, SuiteResult& result) {
  const Stopwatch stopwatch;
  result.system = describe_system(world);
  result.date = fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr)));
  result.notes = world.topology.warnings();
  std::vector<Probe> probes = list_probes(request, world, result);
  repeat(probes, request.repeats, log, result);

  if (request.baseline) {
    const std::vector<Shortfall> suspects = result.compare_with(*request.baseline);
    std::erase_if(probes, [&](const Probe& probe) {
      return std::ranges::none_of(
          suspects, [&](const Shortfall& each) { return std::ranges::count(probe.figures, each.figure) > 0; });
    });
    if (!probes.empty()) {
      log.info("measuring the figures that fall short again; the median of all their repeats decides");
      repeat(probes, request.repeats, log, result);
    }
    result.shortfalls = result.compare_with(*request.baseline);
    std::ranges::move(result.differences_from(*request.baseline), std::back_inserter(result.notes));
  }
  constexpr double kSlowNode = 0.15;
  for (const Shortfall& slow : result.slow_nodes(kSlowNode))
    result.notes.push_back(result.describe(slow, "the typical node's"));
  result.seconds = stopwatch.seconds();
  print(result, log);
}

}  // namespace lockstep::suite
