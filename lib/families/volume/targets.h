#pragma once

// What the network's outputs mean: a class for each label, or regions, which are sets of labels and may overlap.

#include <ATen/core/Tensor.h>

#include <functional>

#include "lib/core/schema.h"
#include "lib/families/volume/plan.h"

namespace lockstep::volume {

struct TargetSettings {
  std::string regions;
  std::vector<int64_t> region_order;

  void declare(Schema& schema);
};

class Targets {
 public:
  /// Fills in the unset settings from the data's labels.
  Targets(TargetSettings& settings, const Labels& labels);
  /// Regions that are only scored and never predicted, so they may have any order. Errors name the `setting`.
  static Targets for_scoring(const std::string& regions, const Labels& labels, std::string_view setting);

  bool are_regions() const { return are_regions_; }
  int64_t outputs() const { return std::ssize(names_); }
  /// Dice leaves out the background's output.
  int64_t first_scored() const { return are_regions_ ? 0 : 1; }
  int64_t scored() const { return outputs() - first_scored(); }
  std::vector<std::string> scored_names() const { return {names_.begin() + first_scored(), names_.end()}; }

  /// Maps int8 labels [...], none below 0, to masks [outputs, ...] of 0 and 1 on the same device. kIgnored belongs to
  /// no output.
  at::Tensor encode(const at::Tensor& labels, at::ScalarType type) const;
  /// Returns the bool mask [...] of one output, on the CPU.
  at::Tensor mask(const at::Tensor& labels, int64_t output) const;
  /// Turns logits into int8 labels. It asks for the logits of one output at a time.
  at::Tensor decode(const std::function<at::Tensor(int64_t output)>& logits) const;

 private:
  Targets() = default;
  void add_output(const std::string& name, const std::vector<int64_t>& members);

  bool are_regions_ = false;
  std::vector<std::string> names_;
  std::vector<double> membership_;  // [outputs, labels up to kIgnored]
  std::vector<int64_t> painted_;    // The label that each output writes.
};

}  // namespace lockstep::volume
