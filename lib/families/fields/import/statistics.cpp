#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/families/fields/import/sources.h"

namespace lockstep::fields {
namespace {

/// Plain loops in float64 with explicit multiply-adds, so that the content hash does not depend on the processor.
struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  ///< About the mean.

  /// Leaves out NaN.
  template <class Value>
  static Moments of(int64_t cells, const Value& value) {
    Moments moments;
    for (int64_t i = 0; i < cells; ++i) {
      const double x = value(i);
      moments.count += std::isnan(x) ? 0 : 1;
      moments.mean += std::isnan(x) ? 0 : x;
    }
    moments.mean /= std::max(moments.count, 1.0);
    for (int64_t i = 0; i < cells; ++i) {
      if (const double gap = value(i) - moments.mean; !std::isnan(gap))
        moments.squares = std::fma(gap, gap, moments.squares);
    }
    return moments;
  }

  void add(const Moments& other) {
    if (other.count == 0) return;
    const double gap = other.mean - mean;
    const double share = other.count / (count + other.count);
    squares = std::fma(gap * gap, count * share, squares + other.squares);
    mean = std::fma(gap, share, mean);
    count += other.count;
  }
};

const float* values_of(const Array& array) { return reinterpret_cast<const float*>(array.bytes.data()); }

bool fills_a_gap(const Array& inputs, const Array& targets) {
  const int64_t cells = count_elements(inputs.shape) / inputs.shape[0];
  const auto has_value = [&](const Array& frame, int64_t cell) {
    int64_t channel = 0;
    while (channel < frame.shape[0] && std::isnan(values_of(frame)[channel * cells + cell])) ++channel;
    return channel < frame.shape[0];
  };
  for (int64_t cell = 0; cell < cells; ++cell) {
    if (!has_value(inputs, cell) && has_value(targets, cell)) return true;
  }
  return false;
}

/// Returns the moments of the inputs' and then the targets' channels over some items, and what is missing in them.
Json measure_range(const Items& items, const Plan& plan, int64_t begin, int64_t end) {
  const auto inputs = std::ssize(channel_names(plan.inputs));
  std::vector<Moments> all(inputs + channel_names(plan.targets).size());
  const int64_t cells = count_elements(plan.grid);
  const int64_t target_cells = plan.has_numbers() ? 1 : cells;
  bool misses = false;
  bool fills = false;
  Record before = plan.is_series() && begin > 0 ? items.convert(begin - 1) : Record();
  for (int64_t item = begin; item < end; ++item) {
    Record record = items.convert(item);
    const Array& frame = record[4];
    for (int64_t c = 0; c < inputs; ++c)
      all[c].add(Moments::of(cells, [x = values_of(frame) + c * cells](int64_t i) { return x[i]; }));
    const bool follows = !before.empty() && before[1].integer() == record[1].integer();
    for (int64_t c = 0; inputs + c < std::ssize(all) && (follows || !plan.is_series()); ++c) {
      const float* const now = values_of(record.back()) + c * target_cells;
      const float* const earlier = follows ? values_of(before.back()) + c * cells : nullptr;
      const Moments own =
          Moments::of(target_cells, [&](int64_t i) { return double{now[i]} - (follows ? earlier[i] : 0); });
      misses = misses || own.count < static_cast<double>(target_cells);
      all[inputs + c].add(own);
    }
    fills = fills || (plan.task == "fields" && fills_a_gap(frame, record.back()));
    if (plan.is_series()) before = std::move(record);
  }
  Json result = {{"misses", misses}, {"fills", fills}};
  for (const auto& [count, mean, squares] : all) result["moments"].push_back({count, mean, squares});
  return result;
}

}  // namespace

void measure_statistics(const Items& items, const ImportRequest& request, Plan& plan) {
  // The ranges depend on the data alone, so that any number of ranks adds them in the same way.
  const int64_t ranges = std::clamp<int64_t>(items.size() / 32, 1, 1024);
  // A range holds three frames at once, and the factor keeps all threads together under half a GiB.
  const std::vector<Json> results = request.survey(ranges, 12 * items.typical_bytes(), [&](int64_t i) {
    return measure_range(items, plan, i * items.size() / ranges, (i + 1) * items.size() / ranges);
  });
  std::vector<std::string> names = channel_names(plan.inputs);
  const size_t inputs = names.size();
  std::ranges::move(channel_names(plan.targets), std::back_inserter(names));
  for (size_t c = 0; c < names.size(); ++c) {
    Moments moments;
    for (const Json& result : results)
      moments.add({result["moments"][c][0], result["moments"][c][1], result["moments"][c][2]});
    if (moments.count == 0)
      bad_input("'{}' has no valid value{}", names[c],
                c >= inputs && plan.is_series() ? " in two time steps that follow each other" : "");
    const double deviation = std::sqrt(moments.squares / moments.count);
    constexpr size_t kMostShown = 40;
    if (c < kMostShown)
      request.log.info("  {}{}: mean {:.6g}, standard deviation {:.6g}",
                       c >= inputs && plan.is_series() ? "a step's change in " : "", names[c], moments.mean, deviation);
    Statistics& statistics = c < inputs ? plan.of_inputs : plan.of_targets;
    statistics.mean.push_back(moments.mean);
    // Below this floor, the variation is only the rounding of float32.
    const double floor = std::max(1e-6 * std::abs(moments.mean), 1e-30);
    statistics.deviation.push_back(deviation > floor ? deviation : std::max(std::abs(moments.mean), 1.0));
  }
  plan.has_missing_targets = std::ranges::any_of(results, [](const Json& result) -> bool { return result["misses"]; });
  plan.fills_gaps = std::ranges::any_of(results, [](const Json& result) -> bool { return result["fills"]; });
}

}  // namespace lockstep::fields
