#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/families/volume/import/cases.h"
#include "lib/imaging/slice_picture.h"

namespace lockstep::volume {
namespace {

Findings examine(const Description& description, const Record& record, const std::string& /*where*/) {
  Findings findings;
  const Array& image = record[description.field_index("image")];
  findings.see_values(image);
  const size_t channel_bytes = image.bytes.size() / image.shape[0];
  for (int64_t channel = 0; channel < image.shape[0]; ++channel) {
    note_if_constant(ByteView(image.bytes).subspan(channel * channel_bytes, channel_bytes), size_of(image.type),
                     fmt::format("case {}, channel {}", record[description.field_index("name")].text(), channel));
  }
  // Runs of one label are long, so counting runs is faster than counting voxels.
  const std::vector<uint8_t>& labels = record[description.field_index("truth")].bytes;
  for (auto run = labels.begin(); run != labels.end();) {
    const auto end = std::find_if(run, labels.end(), [&](uint8_t label) { return label != *run; });
    if (*run < kIgnored) findings.classes[*run] += end - run;
    run = end;
  }
  return findings;
}

void judge(const PackedSplit& split, Log& log) {
  const Labels labels = Plan::from_json(split.description.attributes).labels;
  const std::map<int64_t, int64_t>& counts = split.findings.classes;
  double total = 0;
  for (const auto& [label, count] : counts) total += static_cast<double>(count);
  std::vector<std::string> shares;
  std::vector<std::string> absent;
  for (size_t i = 0; i < labels.values.size(); ++i) {
    const auto found = counts.find(labels.values[i]);
    if (found == counts.end()) absent.push_back(labels.names[i]);
    shares.push_back(fmt::format("{} {:.3g}", labels.names[i],
                                 found == counts.end() ? 0 : static_cast<double>(found->second) / total));
  }
  log.info("  share of each label: {}", fmt::join(shares, ", "));
  if (counts.size() < 2) {
    log.warn("the labels of {} have one class only; check that the label files are not empty", split.name);
  } else if (split.name == "train" && !absent.empty()) {
    log.info("  train has no voxel of {}", fmt::join(absent, ", "));
  }
}

SamplePicture draw(const Description& description, const StoredSample& stored) {
  const Prepared whole = read_whole(stored);
  const at::Tensor shown = whole.labels.masked_fill(whole.labels == kIgnored, 0).clamp_min(0).to(at::kByte);
  return {draw_slices(voxels_of<const float>(whole.image[0]), shown.const_data_ptr<uint8_t>(),
                      Plan::from_json(description.attributes).spacing),
          stored.read("name").text()};
}

}  // namespace

Review review() { return {examine, judge, draw}; }

}  // namespace lockstep::volume
