#include "lib/bench/doctor/verdict.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace lockstep::doctor {
namespace {

// Thresholds, as fractions of the typical value. Healthy machines vary by a fifth in compute speed, and by more on
// links and disks.
constexpr double kSlowCompute = 0.7;
constexpr double kSlowHost = 0.75;  // The median of its ranks varies less than one rank does.
constexpr double kSlowLink = 0.5;
constexpr double kSlowStorage = 0.4;
constexpr double kThrottled = 0.85;
constexpr double kShareOfRated = 0.25;
constexpr double kSlowestNetwork = 60e6;  // Half of gigabit Ethernet.

template <class Filter>
double median_of(const Json& entries, const char* key, const Filter& counts) {
  std::vector<double> values;
  for (const Json& entry : entries) {
    if (entry.contains(key) && counts(entry)) values.push_back(entry[key]);
  }
  return median(values);
}

class Judge {
 public:
  explicit Judge(Json& report) : report_(report) {
    const auto all = [](const Json& /*entry*/) { return true; };
    const auto links = [&](bool across) {
      return median_of(report["links"], "bytes_per_second",
                       [&](const Json& link) { return link["crosses_hosts"] == across; });
    };
    report["typical"] = {{"flop_per_second", median_of(report["ranks"], "flop_per_second", all)},
                         {"within_host_bytes_per_second", links(false)},
                         {"between_hosts_bytes_per_second", links(true)},
                         {"read_bytes_per_second", median_of(report["storage"], "read_bytes_per_second", all)}};
  }

  void compute() {
    for (Json& rank : report_["ranks"]) {
      const std::string who = name_of(rank["rank"]);
      const double share = rank["flop_per_second"].get<double>() / typical("flop_per_second");
      const double late = rank["late"].get<double>() / rank["early"].get<double>();
      if (rank["is_right"] == false)
        add(rank, "compute", "{} gets wrong results from matrix multiplication; take it out of service", who);
      if (rank["cpu_share"] < kSlowCompute) {
        add(rank, "compute",
            "{} gets only {:.0f}% of its cores' time: something else runs on CPUs {}, or a quota holds it back", who,
            100 * rank["cpu_share"].get<double>(), rank["cpus"].get<std::string>());
      } else if (share < kSlowCompute) {
        add(rank, "compute",
            "{} computes at {:.0f}% of the typical speed; check its clock frequency, its cooling and its share of the "
            "cores",
            who, 100 * share);
      }
      if (report_["minutes"] > 0 && late < kThrottled)
        add(rank, "throttling",
            "{} has slowed to {:.0f}% of its initial speed under load; check its cooling and power cap", who,
            100 * late);
    }
  }

  void hosts() {
    std::map<std::string, std::vector<double>> rates;
    for (const Json& rank : report_["ranks"]) {
      if (!rank.contains("is_outlier")) rates[rank["host"]].push_back(rank["flop_per_second"]);
    }
    for (Json& rank : report_["ranks"]) {
      const auto host = rates.extract(rank["host"].get<std::string>());
      const double share = host ? median(host.mapped()) / typical("flop_per_second") : 1;
      if (share < kSlowHost) {
        add(rank, "compute",
            "the host {} computes at {:.0f}% of the typical speed; check its clock frequency and its cooling",
            host.key(), 100 * share);
      }
    }
  }

  void links() {
    // For each rank: its slow links, and all its links, to other hosts.
    std::map<int, std::pair<int, int>> slow_and_all;
    for (Json& link : report_["links"]) {
      const bool across = link["crosses_hosts"];
      const double rate = link["bytes_per_second"];
      const double usual = typical(across ? "between_hosts_bytes_per_second" : "within_host_bytes_per_second");
      const double rated = link["rated_bytes_per_second"];
      const std::string what = fmt::format("the link between {} and {} carries {}", name_of(link["ranks"][0]),
                                           name_of(link["ranks"][1]), format_bandwidth(rate));
      if (rate < kSlowLink * usual) {
        add(link, "link", "{}, where {} is typical", what, format_bandwidth(usual));
      } else if (across && rate < kShareOfRated * rated) {
        add(link, "link", "{}, though its interface is rated for {}", what, format_bandwidth(rated));
      } else if (across && rate < kSlowestNetwork) {
        add(link, "link", "{}, which is slower than gigabit Ethernet", what);
      }
      for (const int rank : link["ranks"]) {
        slow_and_all[rank].first += across && rate < kSlowLink * usual ? 1 : 0;
        slow_and_all[rank].second += across ? 1 : 0;
      }
    }
    for (const auto& [rank, counts] : slow_and_all) {
      if (counts.first > 1 && counts.first == counts.second)
        add(report_["ranks"][rank], "link",
            "all links of {} are slow, so its adapter, cable or switch port is at fault", name_of(rank));
    }
  }

  void transport() {
    for (Json& link : report_["links"]) {
      const Json& adapters = report_["ranks"][link["ranks"][0].get<int>()]["rdma_adapters"];
      const std::string transport = link["transport"];
      if (link["crosses_hosts"] == false || adapters.empty() || !transport.starts_with("TCP")) continue;
      add(link, "transport",
          "the hosts talk over {}, though {} has RDMA hardware ({}); use an MPI with UCX or libfabric, and for NCCL "
          "check the NET/IB lines that NCCL_DEBUG=INFO prints",
          transport, name_of(link["ranks"][0]), fmt::join(adapters.get<std::vector<std::string>>(), ", "));
      return;
    }
  }

  void storage() {
    for (Json& host : report_["storage"]) {
      if (!host.value("is_right", true))
        add(host, "storage", "{} reads other bytes from a file than it has written", name_of(host["rank"]));
      if (const double rate = host["read_bytes_per_second"]; rate < kSlowStorage * typical("read_bytes_per_second")) {
        add(host, "storage", "{} reads {}, where {} is typical", name_of(host["rank"]), format_bandwidth(rate),
            format_bandwidth(typical("read_bytes_per_second")));
      }
    }
  }

  void training() {
    if (report_["training"].is_null()) return;
    Json& training = report_["training"];
    if (training["limit"] == "data" || training["limit"] == "straggler")
      add(training, training["limit"] == "data" ? "loader" : "compute", "in training, {}",
          training["advice"].get<std::string>());
  }

  void against(const Json& baseline) {
    struct Figure {
      const char* key;
      const char* name;
      double least_share;
    };
    for (const auto& [key, name, least_share] :
         {Figure{"flop_per_second", "a rank's compute speed", kSlowCompute},
          Figure{"within_host_bytes_per_second", "the bandwidth within a host", kSlowLink},
          Figure{"between_hosts_bytes_per_second", "the bandwidth between hosts", kSlowLink},
          Figure{"read_bytes_per_second", "the read bandwidth of the storage", kSlowStorage}}) {
      const double before = baseline.at("typical").value(key, 0.0);
      if (Json unmarked; typical(key) > 0 && typical(key) < least_share * before)
        add(unmarked, "baseline", "{} is {:.0f}% of the baseline's", name, 100 * typical(key) / before);
    }
  }

 private:
  double typical(const char* key) const { return report_["typical"][key]; }
  std::string name_of(int rank) const {
    return fmt::format("rank {} on {}", rank, report_["ranks"][rank]["host"].get<std::string>());
  }

  template <class... Args>
  void add(Json& entry, const char* kind, fmt::format_string<Args...> format, Args&&... args) {
    report_["findings"].push_back({{"kind", kind}, {"message", fmt::format(format, std::forward<Args>(args)...)}});
    entry["is_outlier"] = true;
  }

  Json& report_;
};

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

std::string format_bandwidth(double bytes_per_second) {
  return bytes_per_second >= 1e9 ? fmt::format("{:.2f} GB/s", 1e-9 * bytes_per_second)
                                 : fmt::format("{:.1f} MB/s", 1e-6 * bytes_per_second);
}

void judge(Json& report, const Json& baseline) {
  Judge judge(report);
  judge.compute();
  judge.hosts();
  judge.links();
  judge.transport();
  judge.storage();
  judge.training();
  if (!baseline.is_null()) judge.against(baseline);
}

}  // namespace lockstep::doctor
