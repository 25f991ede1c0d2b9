#include "lib/families/classification/metrics.h"

#include <ATen/ATen.h>

namespace lockstep::classification {

Json describe_answers(const Answers& answers, int64_t classes) {
  const auto labels = answers.labels.accessor<double, 1>();
  const auto predicted = answers.predicted.accessor<double, 1>();
  Confusion confusion;
  for (int64_t i = 0; i < labels.size(0); ++i) ++confusion[{std::llround(labels[i]), std::llround(predicted[i])}];
  const Json of_classes = describe_classes(confusion, classes);
  Json details = {{"class_top1", of_classes["class_recall"]}};
  details.update(of_classes);

  const at::Tensor is_right = answers.labels.eq(answers.predicted).to(at::kDouble);
  details["standard_error"] = {{"top1", standard_error(is_right)}};
  if (answers.in_top5.defined()) details["standard_error"]["top5"] = standard_error(answers.in_top5);
  if (answers.losses.defined()) details["standard_error"]["loss"] = standard_error(answers.losses);
  details["worst"] = answers.losses.defined() ? list_worst(answers.losses, {"loss", false})
                                              : list_worst(is_right.masked_fill(is_right > 0, NAN), {"top1"});
  for (Json& sample : details["worst"]) {
    sample["class"] = std::llround(labels[sample["index"]]);
    sample["predicted"] = std::llround(predicted[sample["index"]]);
  }
  return details;
}

}  // namespace lockstep::classification
