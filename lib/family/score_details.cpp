#include "lib/family/score_details.h"

#include <ATen/ATen.h>

#include "lib/family/averages.h"

namespace lockstep {
namespace {

constexpr int64_t kMostClassesInMatrix = 256;

Json list_counts(const at::Tensor& counts) {
  const at::Tensor whole = counts.to(at::kLong).contiguous();
  return std::vector(whole.const_data_ptr<int64_t>(), whole.const_data_ptr<int64_t>() + whole.numel());
}

Json list_commonest_mistakes(const Confusion& confusion) {
  constexpr size_t kMostListed = 100;
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> cells(confusion.begin(), confusion.end());
  std::erase_if(cells, [](const auto& cell) { return cell.first.first == cell.first.second || cell.first.second < 0; });
  std::ranges::stable_sort(cells, std::greater(), [](const auto& cell) { return cell.second; });
  Json list = Json::array();
  for (const auto& [classes, count] : std::span(cells).first(std::min(cells.size(), kMostListed)))
    list.push_back({{"class", classes.first}, {"predicted", classes.second}, {"count", count}});
  return list;
}

}  // namespace

Confusion confusion_of(const at::Tensor& matrix) {
  Confusion confusion;
  const auto cells = matrix.accessor<int64_t, 2>();
  for (int64_t truth = 0; truth < cells.size(0); ++truth) {
    for (int64_t predicted = 0; predicted < cells.size(1); ++predicted) {
      if (cells[truth][predicted] > 0) confusion[{truth, predicted}] = cells[truth][predicted];
    }
  }
  return confusion;
}

Json describe_classes(const Confusion& confusion, int64_t classes) {
  const at::Tensor sums = at::zeros({3, classes}, at::kLong);
  auto sum = sums.accessor<int64_t, 2>();
  const bool has_matrix = classes <= kMostClassesInMatrix;
  std::vector<std::vector<int64_t>> matrix(has_matrix ? classes : 0, std::vector<int64_t>(classes));
  for (const auto& [cell, count] : confusion) {
    const auto [truth, predicted] = cell;
    sum[1][truth] += count;
    if (predicted < 0) continue;
    sum[2][predicted] += count;
    if (truth == predicted) sum[0][truth] += count;
    if (has_matrix) matrix[truth][predicted] = count;
  }
  Json details = describe_classes(sums[0], sums[1], sums[2]);
  if (has_matrix) details["confusion"] = matrix;
  details["commonest_mistakes"] = list_commonest_mistakes(confusion);
  return details;
}

Json describe_classes(const at::Tensor& hits, const at::Tensor& true_counts, const at::Tensor& predicted_counts) {
  const at::Tensor found = hits.to(at::kDouble);
  const at::Tensor occurs = true_counts + predicted_counts > 0;
  Json details;
  for (const auto& [name, values] : {std::pair{"precision", found / predicted_counts},
                                     {"recall", found / true_counts},
                                     {"f1", 2 * found / (true_counts + predicted_counts)}}) {
    // As in scikit-learn, a class that occurs on one side only counts as 0 in the mean.
    details[fmt::format("macro_{}", name)] = values.nan_to_num().masked_select(occurs).mean().item<double>();
    details[fmt::format("class_{}", name)] = list_class_metrics(values);
  }
  details["class_count"] = list_counts(true_counts);
  details["class_predicted"] = list_counts(predicted_counts);
  return details;
}

// By the delta method: each sample's influence on the metric is computed to first order, and the influences' squares
// are summed.
Json standard_error(const at::Tensor& numerators, const at::Tensor& denominators) {
  const auto samples = static_cast<double>(numerators.size(0));
  if (samples < 2) return nullptr;
  const at::Tensor totals = denominators.sum(0);
  const at::Tensor influences = ((numerators - numerators.sum(0) / totals * denominators) / totals).nanmean(1);
  return std::sqrt(influences.square().sum().item<double>() * samples / (samples - 1));
}

Json standard_error(const at::Tensor& values) {
  const at::Tensor table = values.to(at::kDouble).reshape({values.size(0), -1});
  return standard_error(table.nan_to_num(), table.isnan().logical_not().to(at::kDouble));
}

Json list_worst(const at::Tensor& values, const ScoreLayout::Ranking& metric) {
  constexpr size_t kMostListed = 20;
  const at::Tensor order = (metric.higher_is_better ? values : -values).argsort(/*stable=*/true, 0);  // NaN comes last.
  Json worst = Json::array();
  for (int64_t i = 0; i < order.numel() && worst.size() < kMostListed; ++i) {
    const auto index = order[i].item<int64_t>();
    if (const auto value = values[index].item<double>(); !std::isnan(value))
      worst.push_back({{"index", index}, {metric.score, value}});
  }
  return worst;
}

Json with_details_on_top(Json scores) {
  Json details = scores.contains(kScoreDetails) ? std::move(scores[kScoreDetails]) : Json::object();
  scores.erase(kScoreDetails);
  for (auto& [key, value] : details.get_ref<Json::object_t&>()) scores[key] = std::move(value);
  return scores;
}

}  // namespace lockstep
