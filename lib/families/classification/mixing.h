#pragma once

// Random erasing, mixup and CutMix, with torchvision's definitions. The loader only draws them, and the forward pass
// applies them to the normalised images, so that nothing is rounded to 8 bits and a GPU does the work.

#include <optional>
#include <span>

#include "lib/core/random.h"
#include "lib/core/schema.h"
#include "lib/data/batch.h"
#include "lib/formats/image.h"

namespace lockstep::classification {

/// What is drawn for one sample. A micro-batch is mixed as its first sample's draw says.
struct MixingDraw {
  std::optional<Box> erased;
  bool mixes = false;
  double blended = 0;  ///< The share of the partner in every pixel outside `pasted`.
  Box pasted;
};

struct Mixing {
  double erase = 0;
  double mixup = 0;
  double cutmix = 0;

  void declare(Schema& schema);
  bool mixes() const { return mixup > 0 || cutmix > 0; }
  MixingDraw draw(Size image, Key key) const;
};

/// Adds the tensors "erased", int64 [N, 4]; "pasted", int64 [1, 4]; and "mixed", float64 [2], which has the partner's
/// share in the pixels outside "pasted" and in the labels. A box is left, right, top and bottom. Tensors that would
/// never change anything are left out.
void add_mixing(std::span<const MixingDraw> draws, Size image, Batch& batch);

/// Erases and mixes normalised images, [N, C, H, W]. Each sample's partner is the one before it.
at::Tensor mix_images(at::Tensor images, const Batch& batch);
/// Mixes targets, [N, classes], in the same way.
at::Tensor mix_targets(const at::Tensor& targets, const Batch& batch);

}  // namespace lockstep::classification
