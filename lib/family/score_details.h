#pragma once

// The details that families add to their metrics, in the same form for all of them. docs/results.md lists the keys.

#include <map>

#include "lib/family/family.h"

namespace lockstep {

/// The number of samples or pixels, by true class and predicted class. The predicted class -1 stands for no prediction.
using Confusion = std::map<std::pair<int64_t, int64_t>, int64_t>;

/// `matrix` is int64 [true class, predicted class] on the CPU.
Confusion confusion_of(const at::Tensor& matrix);

/// Returns the precision, recall, F1 and counts of each class with their means over the classes, and the confusions.
Json describe_classes(const Confusion& confusion, int64_t classes);

/// The same without confusions, for classes that may overlap. Each argument is [classes].
Json describe_classes(const at::Tensor& hits, const at::Tensor& true_counts, const at::Tensor& predicted_counts);

/// The standard error, over the choice of samples, of a metric that divides the sum of `numerators` by the sum of
/// `denominators` in each class and averages over the classes. Both are float64 [samples, classes]. A class whose
/// denominators are all 0 is left out. Returns null for a single sample.
Json standard_error(const at::Tensor& numerators, const at::Tensor& denominators);

/// The same for the mean of `values`, [samples] or [samples, classes], in which NaN is left out.
Json standard_error(const at::Tensor& values);

/// The "index" and the value of `metric` for the samples with the worst `values`, [samples], the worst first.
Json list_worst(const at::Tensor& values, const ScoreLayout::Ranking& metric);

/// Returns the metrics with the contents of their kScoreDetails among them.
Json with_details_on_top(Json scores);

}  // namespace lockstep
