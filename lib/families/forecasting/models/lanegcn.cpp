#include "lib/families/forecasting/models/lanegcn.h"

#include <ATen/ATen.h>

namespace lockstep::forecasting {
namespace {

/// Where each actor would be at each future step, relative to its centre, as [actors, 1, steps, 2].
at::Tensor drive_on(const at::Tensor& history, int64_t steps) {
  constexpr int64_t kRecentSteps = 5;
  const at::Tensor recent = history.slice(1, -kRecentSteps);
  // A step has a movement if the actor was present at the step before it.
  const at::Tensor moves = history.slice(1, -kRecentSteps - 1, -1).slice(2, 2).sum(1).clamp_min(1);
  const at::Tensor velocities = recent.slice(2, 0, 2).sum(1) / moves;
  return velocities.view({-1, 1, 1, 2}) * at::arange(1, steps + 1, history.options()).unsqueeze(1);
}

}  // namespace

LaneGcn::LaneBlock::LaneBlock(nn::Module& owner, const std::string& key, int64_t width)
    : edges(nn::attach<nn::EdgeConvolution>(owner, key + ".edges", 1 + LaneGraph::kEdgeSets, width)),
      update(owner, key, width) {}

LaneGcn::Attention::Attention(nn::Module& owner, const std::string& key, int64_t width, int64_t context_width)
    : offset(owner, key + ".offset", context_width),
      query(owner, key + ".query", width, context_width),
      mix(owner, key + ".mix", 3 * context_width, width),
      message(nn::attach<nn::RowLinear>(owner, key + ".message", width, width, !kBias)),
      own(nn::attach<nn::RowLinear>(owner, key + ".own", width, width, !kBias)),
      update(owner, key, width) {}

// What depends on one end of a pair alone is computed for each row or for each pair, whichever are fewer.
at::Tensor LaneGcn::Attention::operator()(const Rows& targets, const Rows& context, const at::Tensor& pairs) const {
  const at::Tensor& input = targets.features;
  at::Tensor gathered = own->forward(input).to(input.scalar_type());
  if (pairs.size(0) == 0) return update(input, gathered);
  const at::Tensor to = pairs.select(1, 0).contiguous();
  const at::Tensor from = pairs.select(1, 1).contiguous();
  const int64_t width = context.features.size(1);
  const bool has_few_pairs = pairs.size(0) < input.size(0);

  const at::Tensor offsets = targets.centres.index_select(0, to) - context.centres.index_select(0, from);
  at::Tensor mixed = mix.linear->forward_part(offset(offsets, kRelu), 0);
  mixed.add_(has_few_pairs ? mix.linear->forward_part(query(input.index_select(0, to), kRelu), width)
                           : mix.linear->forward_part(query(input, kRelu), width, to));
  mixed = mix.norm->forward(mixed.add_(mix.linear->forward_part(context.features, 2 * width, from)), kRelu);
  if (has_few_pairs) return update(input, gathered.index_add_(0, to, message->forward(mixed).to(input.scalar_type())));
  return update(input, gathered.add_(message->forward(at::zeros_like(input).index_add_(0, to, mixed))));
}

LaneGcn::LaneGcn(const ModelSettings& s)
    : actor_net_(nn::attach<ActorNet>(*this, "actor_net", s.actor_width, s.is_devkit() ? 3 : 1)),
      centre_(*this, "centre", s.map_width),
      vector_(*this, "vector", s.map_width),
      map_net_(several<LaneBlock>(4, *this, "map_net", s.map_width)),
      flags_(*this, "flags", s.map_width + 4, s.map_width),
      a2m_(several<Attention>(2, *this, "a2m", s.map_width, s.actor_width)),
      m2m_(several<LaneBlock>(4, *this, "m2m", s.map_width)),
      m2a_(several<Attention>(2, *this, "m2a", s.actor_width, s.map_width)),
      a2a_(several<Attention>(2, *this, "a2a", s.actor_width, s.actor_width)),
      modes_(several<Branch<Residual>>(s.modes, *this, "modes", s.actor_width, 2 * s.future_steps.value())),
      end_point_(*this, "end_point", s.actor_width),
      end_mix_(*this, "end_mix", 2 * s.actor_width, s.actor_width),
      scorer_(*this, "scorer", s.actor_width, 1),
      headings_(several<Branch<Unit>>(s.angular ? s.modes : 0, *this, "headings", s.actor_width, 1)),
      from_constant_velocity_(s.from_constant_velocity),
      loss_(s.loss) {
  if (s.is_devkit()) initialise_as_devkit(*this);
}

at::Tensor LaneGcn::encode_lanes(const Batch& batch, const Rows& actors, const at::Tensor& centres) const {
  const at::Tensor nodes = batch["nodes"].to(centres.scalar_type());
  std::vector<at::Tensor> sets(1 + LaneGraph::kEdgeSets);
  for (size_t i = 1; i < sets.size(); ++i) sets[i] = batch[edge_set(i - 1)];
  const ops::EdgeSets edges(sets, nodes.size(0), nodes.size(0));

  at::Tensor lanes = centre_(centres, kRelu, vector_(nodes.slice(1, 2, 4), !kRelu));
  for (const LaneBlock& block : map_net_) lanes = block.update(lanes, block.edges->forward(lanes, edges));
  lanes = flags_(at::cat({lanes, nodes.slice(1, 4)}, 1), kRelu);
  for (const Attention& attend : a2m_) lanes = attend({lanes, centres}, actors, batch["a2m"]);
  for (const LaneBlock& block : m2m_) lanes = block.update(lanes, block.edges->forward(lanes, edges));
  return lanes;
}

at::Tensor LaneGcn::score(const at::Tensor& actors, const at::Tensor& offsets) const {
  const at::Tensor ends = end_point_(-offsets.detach().select(2, -1).flatten(0, 1), kRelu);
  const at::Tensor mixed = end_mix_.linear->forward_part(ends, 0).view({actors.size(0), offsets.size(1), -1}) +
                           end_mix_.linear->forward_part(actors, actors.size(1)).unsqueeze(1);
  return scorer_.out->forward_exactly(scorer_.hidden(end_mix_.norm->forward(mixed.flatten(0, 1), kRelu)))
      .view({actors.size(0), -1});
}

Forecast LaneGcn::forward(const Batch& batch) const {
  const at::ScalarType type = flags_.norm->weight.scalar_type();
  Rows actors{actor_net_->forward(batch["history"].to(type)), batch["centres"].to(type)};
  Rows lanes{{}, batch["nodes"].slice(1, 0, 2).to(type)};
  // Lanes that no actor is near cannot reach one.
  if (batch["m2a"].size(0) > 0) lanes.features = encode_lanes(batch, actors, lanes.centres);
  for (const Attention& attend : m2a_) actors.features = attend(actors, lanes, batch["m2a"]);
  for (const Attention& attend : a2a_) actors.features = attend(actors, actors, batch["a2a"]);

  std::vector<at::Tensor> ways(modes_.size());
  for (size_t i = 0; i < ways.size(); ++i) ways[i] = modes_[i].out->forward_exactly(modes_[i].hidden(actors.features));
  const at::Tensor offsets = at::stack(ways, 1).unflatten(2, {-1, 2});
  at::Tensor paths = offsets + actors.centres.view({-1, 1, 1, 2});
  if (from_constant_velocity_) paths = paths + drive_on(batch["history"].to(type), offsets.size(2));
  const at::Tensor scores = score(actors.features, offsets);
  std::vector<at::Tensor> headings(headings_.size());
  for (size_t i = 0; i < headings.size(); ++i)
    headings[i] = headings_[i].out->forward_exactly(headings_[i].hidden(actors.features, kRelu));
  return {paths.index_select(0, batch["agent"]), scores.index_select(0, batch["agent"]),
          sum_lanegcn_losses(paths, scores, headings.empty() ? at::Tensor() : at::cat(headings, 1), batch, loss_)};
}

}  // namespace lockstep::forecasting
