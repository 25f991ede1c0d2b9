// The suite's judgement of nodes, and its energy counters.

#include "lib/bench/energy.h"
#include "lib/report/suite_page.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

SuiteResult cluster(const std::map<std::string, double>& nodes, double tolerance = 0.1) {
  SuiteResult result{
      .system = {{"ranks", nodes.size()}, {"hosts", nodes.size()}}, .baseline = "before.json", .tolerance = tolerance};
  SuiteFigure& figure = result.figure("compute", "FLOP/s");
  figure.of_job.values = {0};
  for (const auto& [node, rate] : nodes) {
    figure.by_node[node].values = {rate, 0.5 * rate, 1.1 * rate};
    figure.of_job.values[0] += rate;
  }
  return result;
}

TEST_CASE("a node that is 29 % slow is named, although the job's figure is within the tolerance") {
  const SuiteResult before =
      SuiteResult::parse(cluster({{"a", 1e11}, {"b", 1e11}, {"c", 1e11}, {"d", 1e11}}).to_json(), "");
  SuiteResult now = cluster({{"a", 1e11}, {"<b>", 0.71e11}, {"c", 1e11}, {"d", 0.95e11}});
  CHECK(now.figures[0].by_node["a"].spread() == doctest::Approx(0.6));
  now.shortfalls = now.compare_with(before);
  REQUIRE(now.shortfalls.size() == 1);
  CHECK(now.describe(now.shortfalls[0], "the baseline's") ==
        "compute on <b> is 71 GFLOP/s, which is 29% below the baseline's 100 GFLOP/s");
  CHECK(now.slow_nodes(0.15).at(0).node == "<b>");
  CHECK(!SuiteResult::parse(now.to_json(), "").has_passed());
  CHECK(make_suite_page({now}).find("compute on &#60;b&#62; is") != std::string::npos);
}

TEST_CASE("a job of another size is compared node by node") {
  const SuiteResult before = cluster({{"a", 100}, {"b", 100}});
  CHECK(cluster({{"z", 95}}).compare_with(before).empty());
  CHECK(cluster({{"z", 85}}).compare_with(before).size() == 1);
  CHECK(cluster({{"a", 85}, {"b", 85}}).compare_with(before).size() == 3);
  CHECK(cluster({{"z", 95}}).differences_from(before).at(0).find("2 ranks") != std::string::npos);
}

TEST_CASE("RAPL's packages and memory are summed across a wrap, and Cray's counter replaces them") {
  const ScratchFolder sysfs;
  const auto put = [&](const std::string& file, const std::string& text) {
    make_folders((sysfs.path() / file).parent_path());
    write_atomically(sysfs.path() / file, text);
  };
  const auto energy_of = [](EnergyMeter& meter) { return energy_per_sample({meter.read()}, 2); };
  EnergyMeter none(true, "", sysfs.path());
  CHECK(energy_of(none)["joules_per_sample"].is_null());
  CHECK(energy_of(none)["reason"].get<std::string>().starts_with("no RAPL"));

  const std::map<std::string, std::string> zones{{"intel-rapl:0", "package-0"},
                                                 {"intel-rapl:0:0", "core"},
                                                 {"intel-rapl:0:1", "dram"},
                                                 {"intel-rapl-mmio:0", "package-0"}};
  const auto set_all = [&](const char* file, const std::string& text) {
    for (const auto& [zone, name] : zones)
      put(fmt::format("class/powercap/{}/{}", zone, file), text.empty() ? name : text);
  };
  set_all("name", "");
  set_all("max_energy_range_uj", "100000000");
  set_all("energy_uj", "90000000");
  EnergyMeter rapl(true, "", sysfs.path());
  set_all("energy_uj", "20000000");
  CHECK(energy_of(rapl)["joules_per_sample"].get<double>() == doctest::Approx(30));
  CHECK(energy_per_sample({rapl.read(), none.read()}, 2)["joules_per_sample"].is_null());

  put("cray/pm_counters/energy", "1000 J 1700000000 us\n");
  EnergyMeter first(true, "GPU-0", sysfs.path());
  EnergyMeter second(false, "GPU-1", sysfs.path());
  put("cray/pm_counters/energy", "1500 J 1700000900 us\n");
  CHECK(energy_per_sample({first.read(), second.read()}, 2) ==
        Json{{"joules_per_sample", 250}, {"sources", {"Cray"}}, {"reason", nullptr}});
}

}  // namespace
}  // namespace lockstep::test
