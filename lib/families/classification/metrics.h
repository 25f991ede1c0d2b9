#pragma once

#include "lib/family/score_details.h"

namespace lockstep::classification {

/// How a classifier did on each sample. All are float64 [samples], and the last two may be undefined.
struct Answers {
  at::Tensor labels;
  at::Tensor predicted;
  at::Tensor in_top5;
  at::Tensor losses;  ///< The cross-entropy, by which the worst samples are chosen.
};

/// The details that `trainer eval` and `trainer score` share.
Json describe_answers(const Answers& answers, int64_t classes);

}  // namespace lockstep::classification
