// LaneGCN's tables:
//   history   [actors, observed steps, 3]   the step's movement, and whether the actor is there
//   centres   [actors, 2]
//   future    [actors, future steps, 4]     the place, whether it counts, and whether it is the last that does
//   headings  [actors, 2]                   the angular target, and whether it counts
//   nodes     [nodes, 8]                    centre, vector, and the lane's four flags
// and its links: "agent", "edges 0" to "edges 13", and the pairs of "a2m", "m2a" and "a2a".

#include <numbers>

#include "lib/families/forecasting/models/lanegcn.h"

namespace lockstep::forecasting {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;

void add_history(std::span<const Place> past, Inputs::Table& table) {
  size_t first = past.size() - 1;
  while (first > 0 && past[first - 1].is_present()) --first;
  for (size_t step = 0; step < past.size(); ++step) {
    table.add(step > first ? past[step] - past[step - 1] : Place{0, 0});
    table.add({step >= first ? 1.0 : 0.0});
  }
}

/// Returns the number of valid future steps. If only the first step is present, none is valid.
int64_t add_future(std::span<const Place> future, Inputs::Table& table) {
  size_t last = future.size() - 1;
  while (last > 0 && !future[last].is_present()) --last;
  int64_t steps = 0;
  for (size_t step = 0; step < future.size(); ++step) {
    const bool counts = last > 0 && future[step].is_present();
    table.add(counts ? future[step] : Place{0, 0});
    table.add({counts ? 1.0 : 0.0, counts && step == last ? 1.0 : 0.0});
    steps += counts ? 1 : 0;
  }
  return steps;
}

/// The final heading, in full turns. It wraps around where the heading in city coordinates does.
double heading_target(std::span<const Place> future, const Frame& frame) {
  Place sum{0, 0};
  for (const Place earlier : future.last(5).first(4))
    sum = sum + Place::toward(std::numbers::pi - frame.direction_in_city(earlier - future.back()).angle());
  return (std::fmod(sum.angle() + kFullTurn, kFullTurn) - frame.angle) / kFullTurn;
}

void add_pairs(std::span<const Place> targets, std::span<const Place> context, double radius,
               std::vector<int64_t>& pairs) {
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    for (int64_t j = 0; j < std::ssize(context); ++j) {
      const Place gap = targets[i] - context[j];
      if (gap.x * gap.x + gap.y * gap.y <= radius * radius) pairs.insert(pairs.end(), {i, j});
    }
  }
}

/// Returns the nodes' centres.
std::vector<Place> add_lanes(const LaneGraph& graph, Inputs& inputs) {
  std::vector<Place> centres;
  Inputs::Table& nodes = inputs.table("nodes", {8});
  for (const auto& [centre, vector, flags] : graph.nodes()) {
    nodes.add(centres.emplace_back(centre));
    nodes.add(vector);
    for (const bool flag : {flags.turns_left, flags.turns_right, flags.has_traffic_control, flags.is_intersection})
      nodes.add({flag ? 1.0 : 0.0});
  }
  for (size_t set = 0; set < graph.edges.size(); ++set) {
    std::vector<int64_t>& links = inputs.link(LaneGcn::edge_set(set), {"nodes", "nodes"});
    links.reserve(2 * graph.edges[set].size());
    for (const LaneGraph::Edge& edge : graph.edges[set]) links.insert(links.end(), edge.begin(), edge.end());
  }
  return centres;
}

class LaneGcnMethod : public Method {
 public:
  explicit LaneGcnMethod(const ModelSettings& settings) : settings_(settings) {
    const bool ranks_pairs = settings.loss.modes == "margin";
    terms = {{"regression", "future_steps"}, {"ranking", ranks_pairs ? "ranked_pairs" : "futures"}};
    if (settings.angular) terms.push_back({"angular", "whole_futures"});
    counts = {"future_steps", "whole_futures"};
    if (!ranks_pairs) counts.emplace_back("futures");
    needs_edges = true;
  }

  std::shared_ptr<Forecaster> make_model() const override { return std::make_shared<LaneGcn>(settings_); }

  Inputs make_inputs(const Scene& scene, const Draw& /*draw*/) const override {
    const int64_t observed = scene.horizon.observed;
    const int64_t steps = settings_.future_steps.value();
    Inputs inputs{.counts = std::vector<int64_t>(counts.size())};
    const std::vector<Place> unknown(steps);
    Inputs::Table& history = inputs.table("history", {observed, 3});
    Inputs::Table& centres = inputs.table("centres", {2});
    Inputs::Table& futures = inputs.table("future", {steps, 4});
    Inputs::Table& headings = inputs.table("headings", {2});
    std::vector<Place> actors;
    for (const Track& track : scene.tracks) {
      const std::span<const Place> past = std::span(track.places).first(observed);
      const bool is_target = settings_.loss.other_actors || &track == scene.tracks.data();
      const std::span<const Place> future =
          is_target ? std::span(track.places).subspan(observed, steps) : std::span(unknown);
      if (!is_in_range(past.back())) continue;  // An absent actor is not in range either.
      centres.add(actors.emplace_back(past.back()));
      add_history(past, history);
      const int64_t present = add_future(future, futures);
      const bool has_heading = settings_.angular && present == steps;
      headings.add({has_heading ? heading_target(future, scene.frame) : 0, has_heading ? 1.0 : 0.0});
      inputs.counts[0] += present;
      inputs.counts[1] += has_heading ? 1 : 0;
      if (counts.size() > 2) inputs.counts[2] += present > 0 ? 1 : 0;
    }
    const std::vector<Place> nodes = add_lanes(scene.graph, inputs);
    inputs.link("agent", {"centres"}) = {0};
    add_pairs(nodes, actors, 7, inputs.link("a2m", {"nodes", "centres"}));
    add_pairs(actors, nodes, 6, inputs.link("m2a", {"centres", "nodes"}));
    add_pairs(actors, actors, 100, inputs.link("a2a", {"centres", "centres"}));
    return inputs;
  }

 private:
  ModelSettings settings_;
};

}  // namespace

std::unique_ptr<Method> make_lanegcn(const ModelSettings& settings) {
  return std::make_unique<LaneGcnMethod>(settings);
}

}  // namespace lockstep::forecasting
