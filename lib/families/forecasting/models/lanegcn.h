#pragma once

#include "lib/families/forecasting/models/actor_net.h"
#include "lib/families/forecasting/models/forecaster.h"

namespace lockstep::forecasting {

/// LaneGCN (Liang et al., 2020). lanegcn_inputs.cpp says what a batch holds.
class LaneGcn : public Forecaster {
 public:
  explicit LaneGcn(const ModelSettings& settings);
  Forecast forward(const Batch& batch) const override;

  static std::string edge_set(size_t number) { return fmt::format("edges {}", number); }

 private:
  struct Rows {
    at::Tensor features;
    at::Tensor centres;
  };
  /// A residual update: passes the gathered messages through a norm and a unit, and adds the result to the input.
  struct Update {
    Update(nn::Module& owner, const std::string& key, int64_t width)
        : norm(nn::attach<nn::RowNorm>(owner, key + ".norm", width)), out(owner, key + ".out", width, width) {}
    at::Tensor operator()(const at::Tensor& input, const at::Tensor& gathered) const {
      return out(norm->forward(gathered, kRelu), kRelu, input);
    }
    std::shared_ptr<nn::RowNorm> norm;
    Unit out;
  };
  struct LaneBlock {
    LaneBlock(nn::Module& owner, const std::string& key, int64_t width);
    std::shared_ptr<nn::EdgeConvolution> edges;
    Update update;
  };
  struct Attention {
    Attention(nn::Module& owner, const std::string& key, int64_t width, int64_t context_width);
    /// `pairs` is int64 [pairs, 2]: a row of the targets, and one of the context.
    at::Tensor operator()(const Rows& targets, const Rows& context, const at::Tensor& pairs) const;
    Position offset;
    Unit query;
    Unit mix;
    std::shared_ptr<nn::RowLinear> message;
    std::shared_ptr<nn::RowLinear> own;
    Update update;
  };
  /// A hidden part, followed by a linear layer that outputs coordinates in metres, or scores.
  template <class Part>
  struct Branch {
    Branch(nn::Module& owner, const std::string& key, int64_t width, int64_t outputs)
        : hidden(owner, key + ".hidden", width, width),
          out(nn::attach<nn::RowLinear>(owner, key + ".out", width, outputs, kBias)) {}
    Part hidden;
    std::shared_ptr<nn::RowLinear> out;
  };

  at::Tensor encode_lanes(const Batch& batch, const Rows& actors, const at::Tensor& centres) const;
  at::Tensor score(const at::Tensor& actors, const at::Tensor& offsets) const;

  std::shared_ptr<ActorNet> actor_net_;
  Position centre_;
  Position vector_;
  std::vector<LaneBlock> map_net_;
  Unit flags_;
  std::vector<Attention> a2m_;
  std::vector<LaneBlock> m2m_;
  std::vector<Attention> m2a_;
  std::vector<Attention> a2a_;
  std::vector<Branch<Residual>> modes_;
  Position end_point_;
  Unit end_mix_;
  Branch<Residual> scorer_;
  std::vector<Branch<Unit>> headings_;
  bool from_constant_velocity_;
  LossSettings loss_;
};

/// Returns the sums "regression", "ranking" and "ranked_pairs", and "angular" if there are headings. `paths` is
/// [actors, modes, steps, 2], and `scores` and `headings` are [actors, modes].
Sums sum_lanegcn_losses(const at::Tensor& paths, const at::Tensor& scores, const at::Tensor& headings,
                        const Batch& batch);
/// The same with other settings. With the cross-entropy over the modes, there is no "ranked_pairs".
Sums sum_lanegcn_losses(const at::Tensor& paths, const at::Tensor& scores, const at::Tensor& headings,
                        const Batch& batch, const LossSettings& settings);

}  // namespace lockstep::forecasting
