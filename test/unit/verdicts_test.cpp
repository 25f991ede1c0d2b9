// What the watchdog, the search for stragglers and the doctor conclude from made-up measurements.

#include <set>

#include "lib/bench/doctor/verdict.h"
#include "lib/comm/verdict.h"
#include "lib/train/health/stragglers.h"
#include "test/unit/facts.h"

namespace lockstep::test {
namespace {

std::string host_of(int rank) { return fmt::format("node{:04}", rank); }

/// One value for each of `ranks`: `usual`, except for the ranks in `others`.
template <class Value>
std::vector<Value> by_rank(int ranks, const Value& usual, const std::map<int, Value>& others) {
  std::vector<Value> values(ranks, usual);
  for (const auto& [rank, value] : others) values.at(rank) = value;
  return values;
}

constexpr const char* kComputing = "computing in step 3";
constexpr const char* kLoading = "waiting for data in step 3";
constexpr const char* kSumming = "summing gradients in step 3";
constexpr const char* kTimeout = "train.timeout_seconds=10";
constexpr const char* kSlowTimeout = "train.slow_timeout_seconds=100";

RankReport working(std::string_view activity, double idle_seconds, bool may_be_slow = false) {
  Heartbeat heartbeat{.idle_seconds = idle_seconds, .may_be_slow = may_be_slow};
  activity.copy(heartbeat.activity.data(), activity.size());
  return {.last = heartbeat};
}

RankReport waiting(double idle_seconds, std::string_view collective = kSumming) {
  RankReport report = working(kComputing, idle_seconds);
  collective.copy(report.last->awaited.data(), collective.size());
  return report;
}

RankReport silent(double seconds, RankReport report = working(kComputing, 0)) {
  report.silent_seconds = seconds;
  return report;
}

TEST_CASE("find_hang tells a hang from slow work, and names the ranks at fault") {
  struct Row {
    std::string name;
    RankReport usual;
    std::map<int, RankReport> others;
    Facts facts;  // None if the job does not hang.
    std::set<int> named;
    Deadlines deadlines{10, 100};
  };
  const RankReport overdue = waiting(11);
  const RankReport stopped = silent(11);
  const std::vector<Row> rows{
      {"all ranks work", working(kComputing, 1)},
      {"a short wait for a silent rank", waiting(10), {{2, stopped}}},
      {"a long step for which nobody waits", working(kComputing, 100)},
      {"a long validation", waiting(99), {{0, working("validating", 99, /*may_be_slow=*/true)}}},
      {"a slow rank that makes progress", overdue, {{1, working(kComputing, 1)}}},
      {"a rank that has only just begun to wait", overdue, {{1, waiting(1)}}},
      {"a silence within the timeout", overdue, {{1, silent(10)}}},
      {"a silence that a busy host explains", waiting(2), {{1, silent(2.5)}}, {}, {}, {1, 100}},
      {"the only rank that waited is silent", working(kComputing, 1), {{1, silent(11, overdue)}}},
      {"a slow timeout below the timeout", working(kComputing, 9), {}, {}, {}, {10, 5}},

      {"rank 2 is stopped", overdue, {{2, stopped}}, {kSumming, kTimeout, kComputing}, {2}},
      {"rank 0 is stopped", overdue, {{0, silent(11, working(kLoading, 0))}}, {kSumming, kTimeout, kLoading}, {0}},
      {"ranks 0 and 1 are stopped", overdue, {{0, stopped}, {1, stopped}}, {kTimeout, kComputing}, {0, 1}},
      {"a rank was never heard", overdue, {{3, silent(11, {})}}, {kSumming, kTimeout}, {3}},
      {"silence comes before a stall", overdue, {{1, working(kLoading, 11)}, {2, stopped}}, {kTimeout}, {2}},
      {"only the first four are named", stopped, {{0, overdue}}, {kTimeout}, {1, 2, 3, 4}},
      {"rank 1 stalls in computing", overdue, {{1, working(kComputing, 11)}}, {kSumming, kTimeout, kComputing}, {1}},
      {"rank 0 stalls in loading", overdue, {{0, working(kLoading, 11)}}, {kSumming, kTimeout, kLoading}, {0}},
      {"a validation stalls", waiting(101), {{1, working("validating", 101, true)}}, {"validating"}, {1}},
      {"nobody waits, but a rank stalls", working(kComputing, 1), {{0, working(kLoading, 101)}}, {kSlowTimeout}, {0}},
      {"all ranks wait", overdue, {}, {kSumming, kTimeout, "trainer doctor", "NCCL_DEBUG=INFO"}},
      {"one rank waits in another collective", overdue, {{3, waiting(11, "saving")}}, {kSumming, "saving"}, {3}}};

  for (const int ranks : {6, 1024}) {
    for (const Row& row : rows) {
      INFO(row.name, " on ", ranks, " ranks");
      std::vector<RankReport> reports = by_rank(ranks, row.usual, row.others);
      for (int rank = 0; rank < ranks; ++rank) reports[rank].host = host_of(rank);
      const std::optional<std::string> hang = find_hang(reports, row.deadlines);
      CHECK(hang.has_value() == !row.facts.empty());
      if (!hang) continue;
      check_facts(*hang, row.facts);
      std::set<int> named;
      for (int rank = 0; rank < ranks; ++rank) {
        if (hang->find(host_of(rank)) != std::string::npos) named.insert(rank);
      }
      CHECK_MESSAGE(named == row.named, *hang);
      for (const int rank : row.named) check_facts(*hang, {fmt::format("rank {}", rank)});
    }
  }
}

/// A window of ten seconds, in whose remainder the rank waits for the others.
TimeSpent spent(double computing, double data = 0, double loading = 0, int64_t samples = 100) {
  return {.total = 10, .data = data, .waiting = 10 - computing - data, .samples = samples, .loading = loading};
}

TEST_CASE("find_straggler names the rank that is clearly slower, and the cause") {
  struct Row {
    std::string name;
    TimeSpent usual;
    TimeSpent of_odd_rank;
    double slowdown = 0;  // 0 if there is no straggler.
    bool lacks_data = false;
    bool on_gpus = false;
  };
  const std::vector<Row> rows{{"all ranks are alike", spent(10), spent(10)},
                              {"time in shared work",
                               {.total = 4, .waiting = 2, .samples = 100},
                               {.total = 4, .samples = 100, .shared_work = 2}},
                              {"a quarter slower", spent(8), spent(10)},
                              {"slower only by its larger share", spent(5), spent(10, 0, 0, 200)},
                              {"a rank without samples", spent(1), spent(10, 0, 0, 0)},
                              {"all other ranks are without samples", spent(0, 0, 0, 0), spent(10)},
                              {"all loaders are too slow", spent(2, 2, 9), spent(2, 8, 10)},
                              {"a third slower", spent(7.5), spent(10), 4.0 / 3},
                              {"slow computing", spent(2), spent(10), 5},
                              {"slow computing on a smaller share", spent(10), spent(10, 0, 0, 50), 2},
                              {"slow data", spent(2, 0, 1), spent(2, 8, 10), 5, true},
                              {"mostly slow computing", spent(2, 0, 1), spent(8, 2, 10), 5},
                              {"the host's clock does not see a GPU compute", spent(2), spent(10), 0, false, true},
                              {"slow data for a GPU", spent(10, 0, 1), spent(4, 6, 10), 2.5, true, true}};

  for (const int ranks : {2, 3, 1024}) {
    std::vector<Placement> placements(ranks);
    for (int rank = 0; rank < ranks; ++rank) placements[rank].host = host_of(rank);
    for (const Row& row : rows) {
      for (const int odd : {0, ranks / 2, ranks - 1}) {
        INFO(row.name, ", rank ", odd, " of ", ranks);
        const auto found = find_straggler(by_rank(ranks, row.usual, {{odd, row.of_odd_rank}}), row.on_gpus);
        CHECK(found.has_value() == (row.slowdown > 0));
        if (!found) continue;
        CHECK(found->rank == odd);
        CHECK(found->slowdown == doctest::Approx(row.slowdown));
        CHECK(found->lacks_data == row.lacks_data);
        const std::string warning = found->describe(Topology(placements));
        check_facts(warning, {fmt::format("rank {}", odd), host_of(odd), fmt::format("{:.1f}", row.slowdown)});
        check_facts(warning, {row.lacks_data ? "data.workers" : "binding"},
                    {row.lacks_data ? "binding" : "data.workers"});
      }
    }
  }
  CHECK(!find_straggler(std::vector{spent(10)}, /*on_gpus=*/false));
  CHECK(!find_straggler(by_rank(1024, spent(10), {{5, spent(2)}}), /*on_gpus=*/false));  // One rank is faster.
}

/// Four sound hosts with a rank each. The links are 0-1, 0-2, 0-3, 1-2, 1-3 and 2-3.
Json healthy_report() {
  Json report = {{"findings", Json::array()}, {"minutes", 0}, {"training", nullptr}};
  for (int rank = 0; rank < 4; ++rank) {
    report["ranks"].push_back({{"rank", rank},
                               {"host", host_of(rank)},
                               {"cpus", "16-31"},
                               {"flop_per_second", 100e9},
                               {"early", 100e9},
                               {"late", 100e9},
                               {"cpu_share", 1.0},
                               {"is_right", true},
                               {"rdma_adapters", Json::array()}});
    report["storage"].push_back({{"rank", rank}, {"read_bytes_per_second", 500e6}});
    for (int peer = rank + 1; peer < 4; ++peer) {
      report["links"].push_back({{"ranks", {rank, peer}},
                                 {"crosses_hosts", true},
                                 {"bytes_per_second", 1e9},
                                 {"rated_bytes_per_second", 0},
                                 {"transport", "TCP sockets on link0"}});
    }
  }
  return report;
}

/// Each key is a JSON pointer into `report`, in which "*" stands for every entry of a list.
void edit(Json& report, const Json& changes) {
  for (const auto& [pointer, value] : changes.items()) {
    const size_t star = pointer.find("/*");
    if (star == std::string::npos) {
      report.at(Json::json_pointer(pointer)) = value;
      continue;
    }
    for (Json& entry : report.at(Json::json_pointer(pointer.substr(0, star))))
      entry.at(Json::json_pointer(pointer.substr(star + 2))) = value;
  }
}

TEST_CASE("the doctor's verdicts") {
  struct Finding {
    std::string kind;
    Facts facts;
  };
  struct Row {
    std::string name;
    std::string changes;  // To the healthy report: the members of a JSON object, for edit().
    std::vector<Finding> findings;
    std::set<std::string> outliers;
    bool has_baseline = false;  // The healthy report.
  };
  const std::vector<Row> rows{
      {"a healthy launch", ""},
      {"a healthy launch against its baseline", "", {}, {}, true},
      {"the variation of sound machines",
       R"("/ranks/1/flop_per_second": 76e9, "/ranks/2/cpu_share": 0.71, "/minutes": 1, "/ranks/3/late": 86e9,
          "/links/0/bytes_per_second": 0.51e9, "/storage/0/read_bytes_per_second": 201e6)"},
      {"a slow host", R"("/ranks/1/flop_per_second": 71e9)", {{"compute", {"host node0001", "71%"}}}, {"ranks/1"}},
      {"a slow rank", R"("/ranks/2/flop_per_second": 69e9)", {{"compute", {"rank 2", "node0002", "69%"}}}, {"ranks/2"}},
      {"a busy loop on a rank's core",
       R"("/ranks/1/cpu_share": 0.5, "/ranks/1/flop_per_second": 45e9)",
       {{"compute", {"rank 1", "node0001", "50%", "16-31"}}},
       {"ranks/1"}},
      {"wrong products", R"("/ranks/3/is_right": false)", {{"compute", {"node0003"}}}, {"ranks/3"}},
      {"throttling", R"("/minutes": 1, "/ranks/0/late": 84e9)", {{"throttling", {"node0000", "84%"}}}, {"ranks/0"}},
      {"a probe too short to show throttling", R"("/ranks/0/late": 50e9)"},
      {"a slow link",
       R"("/links/3/bytes_per_second": 490e6)",
       {{"link", {"node0001", "node0002", "490.0 MB/s", "1.00 GB/s"}}},
       {"links/3"}},
      {"a link far below its rating",
       R"("/links/0/rated_bytes_per_second": 12.5e9, "/links/1/rated_bytes_per_second": 3.9e9)",
       {{"link", {"node0000", "node0001", "12.50 GB/s"}}},
       {"links/0"}},
      {"the only link between hosts is slower than gigabit Ethernet",
       R"("/links/*/crosses_hosts": false, "/links/0/crosses_hosts": true, "/links/0/bytes_per_second": 25e6)",
       {{"link", {"node0000", "node0001", "25.0 MB/s"}}},
       {"links/0"}},
      {"links within a host have no lower limit",
       R"("/links/*/crosses_hosts": false, "/links/*/bytes_per_second": 1e6)"},
      {"all links of one host are slow",
       R"("/links/2/bytes_per_second": 1e8, "/links/4/bytes_per_second": 1e8, "/links/5/bytes_per_second": 1e8)",
       {{"link", {"node0000"}}, {"link", {"node0001"}}, {"link", {"node0002"}}, {"link", {"node0003"}}},
       {"links/2", "links/4", "links/5", "ranks/3"}},
      {"sockets beside RDMA hardware",
       R"("/ranks/*/rdma_adapters": ["mlx5_0", "mlx5_1"])",
       {{"transport", {"TCP sockets on link0", "mlx5_0", "mlx5_1"}}},
       {"links/0"}},
      {"RDMA in use", R"("/ranks/*/rdma_adapters": ["mlx5_0"], "/links/*/transport": "RDMA")"},
      {"sockets within a host", R"("/ranks/*/rdma_adapters": ["mlx5_0"], "/links/*/crosses_hosts": false)"},
      {"slow storage",
       R"("/storage/1/read_bytes_per_second": 199e6)",
       {{"storage", {"node0001", "199.0 MB/s", "500.0 MB/s"}}},
       {"storage/1"}},
      {"a starved loader", R"("/training": {"limit": "data", "advice": "ADVICE"})", {{"loader", {"ADVICE"}}}},
      {"a straggler", R"("/training": {"limit": "straggler", "advice": "ADVICE"})", {{"compute", {"ADVICE"}}}},
      {"training that computing limits", R"("/training": {"limit": "compute", "advice": "ADVICE"})"},
      {"all is slow, without a baseline", R"("/ranks/*/flop_per_second": 10e9, "/links/*/bytes_per_second": 2e8)"},
      {"all is slow, against a baseline",
       R"("/ranks/*/flop_per_second": 69e9, "/links/*/bytes_per_second": 490e6,
          "/storage/*/read_bytes_per_second": 195e6)",
       {{"baseline", {"69%"}}, {"baseline", {"49%"}}, {"baseline", {"39%"}}},
       {},
       true},
      {"a baseline with another kind of link", R"("/links/*/crosses_hosts": false)", {}, {}, true}};

  Json baseline = healthy_report();
  doctor::judge(baseline, nullptr);
  for (const Row& row : rows) {
    INFO(row.name);
    Json report = healthy_report();
    edit(report, parse_json("{" + row.changes + "}", row.name));
    doctor::judge(report, row.has_baseline ? baseline : Json());
    const Json& findings = report["findings"];
    REQUIRE_MESSAGE(findings.size() == row.findings.size(), to_text(findings));
    for (size_t i = 0; i < findings.size(); ++i) {
      CHECK(findings[i]["kind"].get<std::string>() == row.findings[i].kind);
      check_facts(findings[i]["message"], row.findings[i].facts);
    }
    std::set<std::string> outliers;
    for (const char* part : {"ranks", "links", "storage"}) {
      for (size_t i = 0; i < report[part].size(); ++i) {
        if (report[part][i].contains("is_outlier")) outliers.insert(fmt::format("{}/{}", part, i));
      }
    }
    CHECK(outliers == row.outliers);
  }
}

}  // namespace
}  // namespace lockstep::test
