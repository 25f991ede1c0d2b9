#include "lib/families/volume/import/fingerprint.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/random.h"
#include "lib/families/volume/models/topology.h"
#include "lib/families/volume/preprocess.h"
#include "lib/families/volume/targets.h"

namespace lockstep::volume {
namespace {

template <class OfCase>
double quantile_over(std::span<const Json> fingerprints, double share, const OfCase& of_case) {
  std::vector<double> values;
  for (const Json& fingerprint : fingerprints) values.push_back(of_case(fingerprint));
  return quantile(values, share);
}

/// Returns the target spacing, in the files' order of axes.
Spacing choose_spacing(std::span<const Json> fingerprints) {
  const auto along = [&](const char* key, size_t axis, double share) {
    return quantile_over(fingerprints, share, [&](const Json& each) -> double { return each[key][axis]; });
  };
  Spacing spacing{along("spacing", 0, 0.5), along("spacing", 1, 0.5), along("spacing", 2, 0.5)};
  const size_t coarsest = std::ranges::max_element(spacing) - spacing.begin();
  const size_t second = (coarsest + 1) % 3;
  const size_t third = (coarsest + 2) % 3;
  const double others = std::max(spacing[second], spacing[third]);
  if (spacing[coarsest] > 3 * others &&
      3 * along("crop", coarsest, 0.5) < std::min(along("crop", second, 0.5), along("crop", third, 0.5))) {
    const double finer = along("spacing", coarsest, 0.1);
    spacing[coarsest] = finer < others ? others + 1e-5 : finer;
  }
  return spacing;
}

void measure_intensities(Channel& channel, size_t number, std::span<const Json> fingerprints) {
  std::vector<double> values;
  for (const Json& fingerprint : fingerprints) {
    for (const double value : fingerprint["intensities"][number]) values.push_back(value);
  }
  if (values.empty())
    bad_input("the channel {} is normalised by its labelled voxels, but no case has any", channel.name);
  double sum = 0;
  for (const double value : values) sum += value;
  channel.mean = sum / static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += (value - channel.mean) * (value - channel.mean);
  channel.deviation = std::sqrt(squares / static_cast<double>(values.size()));
  channel.low = quantile(values, 0.005);
  channel.high = quantile(values, 0.995);
}

}  // namespace

Json take_fingerprint(const CaseFiles& files, const Plan& plan) {
  constexpr int kIntensitiesOfACase = 10'000;
  const Scan scan = read_scan(files, plan);
  std::vector<std::vector<float>> intensities(plan.channels.size());
  for (int64_t i = 0; i < std::ssize(intensities); ++i) {
    if (plan.channels[i].scheme() != Channel::Scheme::ct) continue;
    const at::Tensor labelled = scan.image[i].masked_select((scan.labels > 0) & (scan.labels != kIgnored));
    const std::span values = span_of<const float>(labelled);
    Random random(hash_text(files.name));
    while (!values.empty() && intensities[i].size() < kIntensitiesOfACase)
      intensities[i].push_back(values[random.below(std::ssize(values))]);
  }
  int8_t highest_label = 0;
  for (const int8_t label : span_of<const int8_t>(scan.labels))
    highest_label = std::max<int8_t>(highest_label, label == kIgnored ? 0 : label);
  const Extent crop = find_signal(scan.image).size;
  return {{"name", files.name},
          {"spacing", scan.spacing},
          {"crop", crop},
          {"share", static_cast<double>(count_voxels(crop)) / static_cast<double>(scan.labels.numel())},
          {"intensities", intensities},
          {"highest_label", highest_label}};
}

Plan complete_plan(Plan plan, std::span<const Json> fingerprints) {
  for (size_t i = 0; i < plan.channels.size(); ++i) {
    if (plan.channels[i].scheme() == Channel::Scheme::ct) measure_intensities(plan.channels[i], i, fingerprints);
  }
  plan.masked = quantile_over(fingerprints, 0.5, [](const Json& each) -> double { return each["share"]; }) < 0.75;
  const Spacing spacing = choose_spacing(fingerprints);
  const auto coarsest = plan.axes.begin() + (std::ranges::max_element(spacing) - spacing.begin());
  std::rotate(plan.axes.begin(), coarsest, coarsest + 1);
  plan.spacing = plan.reorder(spacing);
  TargetSettings of_the_data;
  const Proposal proposal = propose_sizes(median_shape(plan, fingerprints), plan.spacing, std::ssize(fingerprints),
                                          Targets(of_the_data, plan.labels).outputs());
  plan.patch = proposal.patch;
  plan.batch = proposal.batch;
  return plan;
}

std::array<double, 3> median_shape(const Plan& plan, std::span<const Json> fingerprints) {
  const auto along = [&](size_t axis) {
    return quantile_over(fingerprints, 0.5, [&](const Json& each) {
      return with_context("case " + each["name"].get<std::string>(), [&] {
        return static_cast<double>(resampled_size(plan.reorder(each["crop"].get<Extent>()),
                                                  plan.reorder(each["spacing"].get<Spacing>()), plan.spacing)[axis]);
      });
    });
  };
  return {along(0), along(1), along(2)};
}

}  // namespace lockstep::volume
