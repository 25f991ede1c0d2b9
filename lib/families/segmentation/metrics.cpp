#include "lib/families/segmentation/metrics.h"

#include <ATen/ATen.h>

namespace lockstep::segmentation {

void count_confusion(const at::Tensor& confusion, const at::Tensor& mask, const at::Tensor& predicted,
                     int64_t classes) {
  // The ignored label is above all classes, and so lands in the last cell.
  const at::Tensor cells = (mask.to(at::kLong) * classes + predicted).clamp_max_(classes * classes).flatten();
  confusion.index_add_(0, cells, at::ones_like(cells));
}

Json score_confusion(const at::Tensor& confusion, int64_t classes, const std::string& absent_classes) {
  return score_overlaps(count_overlaps(confusion.slice(0, 0, -1).view({classes, classes})), absent_classes);
}

at::Tensor count_overlaps(const at::Tensor& matrix) {
  return at::stack({matrix.diagonal(), matrix.sum(1), matrix.sum(0)});
}

Json describe_images(const at::Tensor& overlaps, const Confusion& confusion) {
  const at::Tensor hits = overlaps.select(1, 0);
  const at::Tensor labelled = overlaps.select(1, 1);
  const at::Tensor unions = labelled + overlaps.select(1, 2) - hits;
  Json details = describe_classes(confusion, overlaps.size(2));
  details["standard_error"] = {
      {"miou", standard_error(hits, unions)},
      {"pixel_accuracy", standard_error(hits.sum(1, /*keepdim=*/true), labelled.sum(1, /*keepdim=*/true))}};
  details["worst"] = list_worst((hits / unions).nanmean(1), {"miou"});
  return details;
}

Json score_overlaps(const at::Tensor& overlaps, const std::string& absent_classes) {
  const at::Tensor hits = overlaps[0];
  const at::Tensor unions = overlaps[1] + overlaps[2] - hits;
  Json by_class = Json::array();
  double sum = 0;
  double counted = 0;
  for (int64_t label = 0; label < hits.size(0); ++label) {
    const auto size = unions[label].item<double>();
    const double iou = hits[label].item<double>() / std::max(size, 1.0);
    by_class.push_back(size > 0 ? Json(iou) : Json());
    sum += iou;
    counted += size > 0 || absent_classes == "zero" ? 1 : 0;
  }
  return {{"miou", sum / std::max(counted, 1.0)},
          {"pixel_accuracy", hits.sum().item<double>() / std::max(overlaps[1].sum().item<double>(), 1.0)},
          {"class_iou", by_class},
          {"absent_classes", absent_classes}};
}

}  // namespace lockstep::segmentation
