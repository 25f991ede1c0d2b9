// VectorNet as the Auto-Trajectory-Prediction-Devkit has it, but with its padding masked. It has a frame of its own,
// in which the agent heads along +y. Its tables:
//   tracks, lanes  [vectors, 16]
//   kinds          [polylines]     0 for a track and 1 for a lane
//   turn           [scenes, 2, 2]  which takes a row vector from its frame to the scene's
// its links to `kinds`: "tracks rows", "lanes rows" and "agent"; and its segments: "tracks polylines",
// "lanes polylines" and "scenes".

#include <ATen/ATen.h>

#include <numbers>

#include "lib/families/forecasting/models/polylines.h"

namespace lockstep::forecasting {
namespace {

constexpr int64_t kVectorWidth = 16;
constexpr int64_t kHeads = 2;

struct Encoder {
  struct Layer {
    Layer(nn::Module& owner, const std::string& key, int64_t width)
        : attend(owner, key, width, width, kHeads), norm(nn::attach<nn::RowNorm>(owner, key + ".norm", width)) {}
    SelfAttention attend;
    std::shared_ptr<nn::RowNorm> norm;
  };

  Encoder(nn::Module& owner, const std::string& key, int64_t width)
      : table(key),
        first(owner, key + ".first", kVectorWidth, width, kBias),
        second(owner, key + ".second", width, width, kBias),
        layers(several<Layer>(3, owner, key + ".layers", width)) {}

  /// Writes its polylines' rows of `features`.
  void encode(const Batch& batch, const at::Tensor& features) const {
    if (batch[table].size(0) == 0) return;
    ops::RowProgram program(kVectorWidth);
    Value x = ops::RowProgram::kInput;
    for (const Unit* unit : {&first, &second})
      x = append(program, *unit->norm, append(program, *unit->linear, x), kRelu);
    for (const Layer& layer : layers) {
      const Value attended = program.attention(append(program, *layer.attend.packed, x), layer.attend.heads);
      x = append(program, *layer.norm, program.add_rectified(x, attended), !kRelu);
    }
    program.maximum(x);
    features.index_copy_(0, batch[table + " rows"],
                         program.run({batch[table].to(features.scalar_type()), batch[table + " polylines"]}));
  }

  std::string table;
  Unit first;
  Unit second;
  std::vector<Layer> layers;
};

class DevkitVectorNet : public Forecaster {
 public:
  DevkitVectorNet(int64_t width, int64_t future_steps)
      : tracks_(*this, "tracks", width),
        lanes_(*this, "lanes", width),
        global_(*this, "global_graph", width, width, kHeads),
        decoder_(*this, "decoder", 2 * width, width, kBias),
        out_(nn::attach<nn::RowLinear>(*this, "out", width, 2 * future_steps, kBias)) {
    initialise_as_devkit(*this);
  }

  Forecast forward(const Batch& batch) const override {
    const at::Tensor features = at::zeros({batch["kinds"].size(0), out_->weight.size(1)}, out_->weight.options());
    tracks_.encode(batch, features);
    lanes_.encode(batch, features);
    const at::Tensor agents =
        at::cat({features, global_(features, batch["scenes"])}, 1).index_select(0, batch["agent"]);
    const at::Tensor places = out_->forward_exactly(decoder_(agents)).view({agents.size(0), -1, 2});
    // In float64, which autocast leaves alone.
    const at::Tensor truth = batch["truth"].bmm(batch["turn"].mT()).to(places.scalar_type());
    return {places.to(at::kDouble).bmm(batch["turn"]).unsqueeze(1),
            at::zeros({places.size(0), 1}, places.options()),
            {{"regression", at::smooth_l1_loss(places, truth, at::Reduction::Sum) / (2 * places.size(1))}}};
  }

 private:
  Encoder tracks_;
  Encoder lanes_;
  SelfAttention global_;
  Residual decoder_;
  std::shared_ptr<nn::RowLinear> out_;
};

class InputWriter {
 public:
  explicit InputWriter(const Scene& scene) : scene_(scene) {
    const int64_t end = scene.horizon.observed;
    const Place heading =
        scene.agent_at(end - 1) + scene.agent_at(end - 2) - scene.agent_at(end - 5) - scene.agent_at(end - 6);
    alpha_ = std::numbers::pi / 2 - scene.frame.direction_in_city(heading).angle();
    turn_ = Place::toward(alpha_ - scene.frame.angle);
    inputs_.table("turn", {2, 2}).add({turn_.x, -turn_.y, turn_.y, turn_.x});
    inputs_.table("kinds", {});
    for (const std::string table : {"tracks", "lanes"}) {
      inputs_.table(table, {kVectorWidth});
      inputs_.link(table + " rows", {"kinds"});
      inputs_.segments[table + " polylines"];
    }
  }

  Inputs write() {
    for (const Role role : {Role::av, Role::agent, Role::other}) {
      for (const Track& track : scene_.tracks) {
        if (track.role == role) add_track(track);
      }
    }
    for (const LaneGraph::Polyline& lane : scene_.graph.lanes) {
      if (lane.is_close) add_lane(lane);
    }
    inputs_.segments["scenes"] = {inputs_.tables["kinds"].rows()};
    return std::move(inputs_);
  }

 private:
  /// Returns its number among those of its table.
  double begin_polyline(const std::string& table, int64_t points) {
    inputs_.links[table + " rows"].values.push_back(inputs_.tables["kinds"].rows());
    inputs_.tables["kinds"].add({one_if(table == "lanes")});
    std::vector<int64_t>& lengths = inputs_.segments[table + " polylines"];
    lengths.push_back(points - 1);
    return static_cast<double>(lengths.size() - 1);
  }

  void add_track(const Track& track) {
    const std::vector<int64_t> steps = observed_steps(track, scene_.horizon);
    if (steps.size() < 2) return;
    if (track.role == Role::agent) inputs_.link("agent", {"kinds"}) = {inputs_.tables["kinds"].rows()};
    const double number = begin_polyline("tracks", std::ssize(steps));
    const auto at = [&](size_t i) { return track.places[steps[i]].turned(turn_); };
    Inputs::Table& table = inputs_.tables["tracks"];
    for (size_t i = 0; i + 1 < steps.size(); ++i) {
      for (const Place place : {at(0), at(steps.size() - 1), at(i + 1) - at(i)}) table.add(place);
      table.add({scene_.seconds[steps[i + 1]], one_if(track.role == Role::av), one_if(track.role == Role::agent),
                 one_if(track.role == Role::other), alpha_, number, static_cast<double>(i), 0, 0, 0});
    }
  }

  void add_lane(const LaneGraph::Polyline& lane) {
    const double number = begin_polyline("lanes", std::ssize(lane.points));
    const auto at = [&](size_t i) { return lane.points[i].turned(turn_); };
    const LaneFlags& flags = lane.flags;
    Inputs::Table& table = inputs_.tables["lanes"];
    for (size_t i = 0; i + 1 < lane.points.size(); ++i) {
      const Place before = i > 0 ? at(i - 1) : at(0) * 2 - at(1);
      table.add({at(i).x, at(i).y, at(i + 1).x, at(i + 1).y, 1, static_cast<double>(i), number,
                 2 * one_if(flags.has_traffic_control) - 1, one_if(flags.turns_right), -one_if(flags.turns_left),
                 2 * one_if(flags.is_intersection) - 1, before.x, before.y, alpha_, 0, 0});
    }
  }

  const Scene& scene_;
  double alpha_;  // From the city's frame.
  Place turn_;    // From the scene's.
  Inputs inputs_;
};

class DevkitMethod : public Method {
 public:
  explicit DevkitMethod(ModelSettings settings) : settings_(std::move(settings)) {
    terms = {{"regression", "samples"}};
  }

  std::shared_ptr<Forecaster> make_model() const override {
    return std::make_shared<DevkitVectorNet>(settings_.width.value(), settings_.future_steps.value());
  }
  Inputs make_inputs(const Scene& scene, const Draw& /*draw*/) const override { return InputWriter(scene).write(); }

 private:
  ModelSettings settings_;
};

}  // namespace

std::unique_ptr<Method> make_devkit_vectornet(const ModelSettings& settings) {
  return std::make_unique<DevkitMethod>(settings);
}

}  // namespace lockstep::forecasting
