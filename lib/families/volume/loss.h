#pragma once

#include "lib/families/volume/models/topology.h"
#include "lib/families/volume/targets.h"
#include "lib/family/family.h"

namespace lockstep::volume {

struct LossSettings {
  std::string dice = "sample";
  bool deep_supervision = true;

  void declare(Schema& schema);
};

/// Cross-entropy, "ce", less the soft Dice, "soft_dice", each a weighted mean over the heads.
class Loss {
 public:
  Loss(const LossSettings& settings, const Topology& topology, Targets targets);

  /// Those that have a weight.
  size_t heads() const { return heads_.size(); }
  LossLayout layout() const;

  /// For Batch::counts, from int8 [N, z, y, x].
  std::vector<int64_t> count(const at::Tensor& labels) const;
  /// `logits` as UNet::forward() gives them.
  Sums measure(const std::vector<at::Tensor>& logits, const at::Tensor& labels) const;
  Terms normalise(const Sums& sums, const Counts& counts) const;

  /// That of the finest head with Dice by sample, for logits [outputs, N, z, y, x] of any size; in float64.
  at::Tensor of_finest(const at::Tensor& logits, const at::Tensor& labels) const;

 private:
  struct Head {
    double weight;
    Extent reduction;
  };
  struct HeadSums {
    at::Tensor cross_entropy;
    at::Tensor overlaps;  ///< [2, scored outputs, N]: of both, and of each added.
  };

  HeadSums measure_head(const at::Tensor& logits, const at::Tensor& labels) const;

  bool by_batch_;
  std::vector<Head> heads_;
  Targets targets_;
};

}  // namespace lockstep::volume
