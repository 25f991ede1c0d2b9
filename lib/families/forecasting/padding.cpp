#include "lib/families/forecasting/padding.h"

#include <ATen/ATen.h>

namespace lockstep::forecasting {
namespace {

bool has_a_row_for_each_scene(const std::string& name) {
  return name == "agent" || name == "scenes" || name == "truth" || name == "turn" || name == "velocities";
}

class ScenePadder : public Padder {
 public:
  explicit ScenePadder(const Inputs& scene) {
    for (const auto& [name, table] : scene.tables) add_rows(name);
    for (const auto& [name, links] : scene.links) {
      if (add_rows(name)) links_[name] = links.into;
    }
    for (const auto& [name, lengths] : scene.segments) {
      add_rows(name);
      axes_.push_back({name, 1});
      segments_.push_back(name);
    }
  }

  std::vector<int64_t> sizes(const Batch& batch) const override {
    std::vector<int64_t> sizes(axes_.size());
    std::ranges::transform(axes_, sizes.begin(),
                           [&](const Axis& axis) { return batch[axis.tensor].size(axis.number); });
    return sizes;
  }

  void pad(Batch& batch, const std::vector<int64_t>& capacities) const override {
    const Batch given = batch;
    for (size_t i = 0; i < axes_.size(); ++i) {
      at::Tensor& tensor = batch.tensors.at(axes_[i].tensor);
      std::vector<int64_t> margins(2 * (tensor.dim() - axes_[i].number));
      margins.back() = capacities[i] - tensor.size(axes_[i].number);
      tensor = at::constant_pad_nd(tensor, margins, tensor.is_floating_point() ? 0 : -1);
    }
    const auto new_rows = [&](const std::string& name) { return batch[name].slice(0, given[name].size(0)); };
    for (const auto& [name, into] : links_) {
      const at::Tensor links = into.size() == 1 ? new_rows(name).unsqueeze(1) : new_rows(name);
      for (int64_t end = 0; end < links.size(1) && links.size(0) > 0; ++end) {
        const int64_t first = given[into[end]].size(0);
        links.select(1, end).copy_(at::arange(links.size(0)).remainder_(batch[into[end]].size(0) - first).add_(first));
      }
    }
    // The segments cover their table's rows, so its first row of padding follows their last row.
    for (const std::string& name : segments_) new_rows(name).select(1, 0).fill_((given[name] >= 0).sum());
  }

 private:
  struct Axis {
    std::string tensor;
    int64_t number;
  };

  bool add_rows(const std::string& name) {
    if (has_a_row_for_each_scene(name)) return false;
    axes_.push_back({name, 0});
    return true;
  }

  std::vector<Axis> axes_;
  std::map<std::string, std::vector<std::string>> links_;
  std::vector<std::string> segments_;
};

}  // namespace

std::shared_ptr<const Padder> make_padder(const Inputs& scene) { return std::make_shared<ScenePadder>(scene); }

}  // namespace lockstep::forecasting
