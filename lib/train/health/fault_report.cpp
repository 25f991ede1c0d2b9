#include "lib/train/health/fault_report.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/text.h"

namespace lockstep {
namespace {

bool is_finite(const Batch& batch) {
  return std::ranges::all_of(batch.tensors,
                             [](const auto& named) { return named.second.isfinite().all().template item<bool>(); });
}

std::string describe_sample(const Reader& data, int64_t index) {
  const auto sample = data.open(index);
  const bool has_name = std::ranges::count(data.description().fields, "name", &Field::name) != 0;
  return fmt::format("{} ({})", index, has_name ? sample->read("name").text() : sample->where());
}

}  // namespace

std::string describe_fault(int64_t step, const at::Tensor& health, const FamilyModel& model, const Reader& data,
                           const BatchPlan& plan, Communicator& comm) {
  constexpr std::array kFindings{"values that are not finite come from", "it came from the micro-batch of",
                                 "the step had"};
  constexpr size_t kMostNamed = 4;
  constexpr size_t kMostListed = 64;

  std::array<std::vector<int64_t>, kFindings.size()> mine;
  const Span share = share_of(plan.micro_batches_in(step), comm.rank(), comm.size());
  for (int64_t i = 0; i < share.size(); ++i) {
    const bool has_bad_loss = i < Replica::kLossesKept && !std::isfinite(health[1 + i].item<float>());
    for (const Draw& draw : plan.draws(step, share.begin + i)) {
      if (!draw.stands_in)
        mine[is_finite(model.make_batch(data, {draw})) ? (has_bad_loss ? 1 : 2) : 0].push_back(draw.index);
    }
  }

  const std::vector<Json> by_rank = gather_json(comm, mine, {"naming samples", step});
  std::vector<std::string> samples;
  size_t finding = 0;
  for (; samples.empty(); ++finding) {
    for (const Json& of_rank : by_rank) {
      for (const int64_t index : of_rank.at(finding))
        samples.push_back(samples.size() < kMostNamed ? describe_sample(data, index) : std::to_string(index));
    }
  }
  const size_t listed = std::min(samples.size(), kMostListed);
  return fmt::format("the {} is no longer finite at step {}; {} {} of {}: {}{}",
                     static_cast<Fault>(health[0].item<int>()) == Fault::loss ? "loss" : "gradient", step + 1,
                     kFindings[finding - 1], format_count(std::ssize(samples), "sample"), data.name(),
                     fmt::join(std::span(samples).first(listed), ", "), listed < samples.size() ? " and more" : "");
}

}  // namespace lockstep
