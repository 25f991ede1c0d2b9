#pragma once

// The losses for logits of classes, which classification, segmentation and volumes share. All functions take `logits`
// and `targets` as [N, classes, positions]. A position's targets add up to 1, or are all 0 if it is ignored.

#include <ATen/core/Tensor.h>

#include <vector>

#include "lib/core/schema.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

struct ClassLoss {
  double cross_entropy_weight = 1;
  double bce_weight = 0;
  double focal_weight = 0;
  double focal_gamma = 2;
  double dice_weight = 0;
  double hard_pixel_weight = 0;
  double hard_pixel_share = 0.25;
  std::vector<double> class_weights;
  double class_balance = 0;

  void declare(Schema& schema);
  /// Declares loss.class_balance, for a family that knows how frequent its classes are.
  void declare_balance(Schema& schema);
  /// Declares the losses that need many positions in each sample.
  void declare_for_masks(Schema& schema);

  bool needs_frequencies() const { return class_balance > 0 && class_weights.empty(); }
  /// Fills in the class weights from the classes' frequencies, which may be on any scale.
  void balance(const std::vector<double>& frequencies);
  /// Throws an InputError if the settings do not fit the model.
  void check(int64_t classes, bool has_user_loss, double default_dice_weight = 0) const;

  /// Whether each position's loss is its unweighted cross-entropy alone.
  bool is_plain() const {
    return class_weights.empty() && bce_weight == 0 && focal_weight == 0 && hard_pixel_weight == 0;
  }

  /// The names and weights of the sums that sum() returns besides "ce".
  std::vector<std::pair<std::string, double>> further_terms() const;
  /// Returns "ce", and each of "bce", "focal" and "hard_pixels" that has a weight. Divided by the number of positions
  /// that are not ignored, each is a mean.
  NamedTensors sum(const at::Tensor& logits, const at::Tensor& targets) const;
};

/// Returns [2, classes]: the intersection of the probabilities with the targets, and the sum of both sizes.
at::Tensor sum_overlaps(const at::Tensor& logits, const at::Tensor& targets);
/// One minus the mean soft Dice of the classes, from the sum of sum_overlaps() over a batch.
at::Tensor dice_loss(const at::Tensor& overlaps);

}  // namespace lockstep
