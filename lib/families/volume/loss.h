#pragma once

#include "lib/families/volume/models/topology.h"
#include "lib/families/volume/targets.h"
#include "lib/family/class_loss.h"
#include "lib/family/family.h"

namespace lockstep::volume {

struct LossSettings {
  std::string dice = "sample";
  bool deep_supervision = true;
  ClassLoss terms{.dice_weight = 1};

  void declare(Schema& schema);
};

/// The loss is the cross-entropy, "ce", minus the soft Dice, "soft_dice", plus any further terms of ClassLoss. Each is
/// a weighted mean over the heads.
class Loss {
 public:
  Loss(const LossSettings& settings, const Topology& topology, Targets targets);

  /// The number of heads that contribute to the loss.
  size_t heads() const { return heads_.size(); }
  LossLayout layout() const;

  /// Counts each head's voxels that are not ignored, for Batch::counts. `labels` is int8 [N, z, y, x].
  std::vector<int64_t> count(const at::Tensor& labels) const;
  /// `logits` are in the layout that UNet::forward() returns.
  Sums measure(const std::vector<at::Tensor>& logits, const at::Tensor& labels) const;
  Terms normalise(const Sums& sums, const Counts& counts) const;

  /// The loss of only the finest head, with Dice per sample, in float64. `logits` is [outputs, N, z, y, x] of any size.
  at::Tensor of_finest(const at::Tensor& logits, const at::Tensor& labels) const;

  /// The sums behind of_finest(), which can be collected part by part.
  struct Partial {
    at::Tensor cross_entropy;
    at::Tensor overlaps;
    at::Tensor voxels;
  };
  void add_finest(const at::Tensor& logits, const at::Tensor& labels, Partial& sums) const;
  static at::Tensor of_finest(const Partial& sums);

 private:
  struct Head {
    double weight;
    Extent reduction;
  };
  struct HeadSums {
    at::Tensor cross_entropy;
    at::Tensor overlaps;  ///< [2, scored outputs, N]: the intersection, and the sum of both sizes.
  };

  HeadSums measure_head(const at::Tensor& logits, const at::Tensor& labels) const;

  bool by_batch_;
  ClassLoss terms_;
  std::vector<Head> heads_;
  Targets targets_;
};

}  // namespace lockstep::volume
