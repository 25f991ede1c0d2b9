// VectorNet (Gao et al., 2020), with the widths of TNT-Trajectory-Prediction. Its tables:
//   vectors      [vectors, 10]    place, movement, step, traffic control, turns (2), intersection, polyline
//   identifiers  [polylines, 2]   the least x and y of a polyline's places
//   hidden weights  [hidden, 1]   ones, which leave padding out of the completion loss
// its links: "polyline" of each vector, "agent" and "hidden"; and its segments: "polylines" and "scenes".

#include <ATen/ATen.h>

#include "lib/families/forecasting/models/polylines.h"

namespace lockstep::forecasting {
namespace {

constexpr int64_t kVectorWidth = 10;

struct Block : Residual {
  Block(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs)
      : Residual(owner, key, inputs, outputs, kBias) {
    const at::NoGradGuard no_gradients;
    for (const nn::RowLinear* linear : {first.linear.get(), second.linear.get()}) {
      const double bound = std::sqrt(6.0 / static_cast<double>(linear->weight.size(0) + linear->weight.size(1)));
      linear->weight.uniform_(-bound, bound);
      linear->bias.fill_(0.01);
    }
  }

  /// apply(linear) appends a map of the block's input. `input` is used only if that has the block's width.
  template <class Apply>
  Value append_to(ops::RowProgram& program, Value input, const Apply& apply) const {
    const Value residual = shortcut ? append(program, *shortcut->norm, apply(*shortcut->linear), !kRelu) : input;
    const Value hidden = append(program, *first.norm, apply(*first.linear), kRelu);
    return append(program, *second.norm, append(program, *second.linear, hidden), kRelu, residual);
  }
};

struct Decoder {
  Decoder(nn::Module& owner, const std::string& key, int64_t width, int64_t outputs)
      : hidden(owner, key + ".hidden", width, width),
        out(nn::attach<nn::RowLinear>(owner, key + ".out", width, outputs, kBias)) {}
  at::Tensor operator()(const at::Tensor& input) const { return out->forward_exactly(hidden(input)); }

  Block hidden;
  std::shared_ptr<nn::RowLinear> out;
};

/// The running sums of moves, [scenes, steps, 2]. PyTorch lists cumsum() as not deterministic on GPUs.
at::Tensor add_up(const at::Tensor& moves) {
  const at::Tensor is_later = at::ones({moves.size(1), moves.size(1)}, moves.options().dtype(at::kBool)).triu(1);
  return at::where(is_later.unsqueeze(2), 0, moves.unsqueeze(1)).sum(2);
}

class VectorNet : public Forecaster {
 public:
  VectorNet(const ModelSettings& settings, int64_t width)
      : input_(*this, "input", kVectorWidth, width),
        layers_(several<Block>(2, *this, "layers", 2 * width, width)),
        summary_(nn::attach<nn::RowLinear>(*this, "summary", 2 * width, width, kBias)),
        global_(*this, "global_graph", width + 2, width, 1),
        decoder_(*this, "decoder", width, 2 * settings.future_steps.value()) {
    if (settings.completion) completion_.emplace(*this, "completion", width, width);
  }

  Forecast forward(const Batch& batch) const override {
    const at::Tensor features = encode(batch);
    const at::Tensor& hidden = batch["hidden"];
    const at::Tensor shown = hidden.numel() > 0 ? features.index_fill(0, hidden, 0) : features;
    at::Tensor attended;
    {
      const nn::AllDigits in_metres;
      attended = global_(at::cat({shown, batch["identifiers"].to(shown.scalar_type())}, 1), batch["scenes"]);
    }
    const at::Tensor moves = decoder_(attended.index_select(0, batch["agent"])).view({batch["agent"].size(0), -1, 2});
    const at::Tensor truth = batch["truth"].to(moves.scalar_type());
    const at::Tensor true_moves = at::diff(truth, 1, 1, at::zeros_like(truth.narrow(1, 0, 1)));
    Sums sums{{"regression", (moves - true_moves).square().sum()}};
    if (completion_) {
      sums["completion"] = at::zeros({}, moves.options());
      if (hidden.numel() > 0) {
        const at::Tensor errors = at::smooth_l1_loss((*completion_)(attended.index_select(0, hidden)),
                                                     features.detach().index_select(0, hidden), at::Reduction::None);
        sums["completion"] = (errors * batch["hidden weights"].to(errors.scalar_type())).sum();
      }
    }
    return {add_up(moves).unsqueeze(1), at::zeros({moves.size(0), 1}, moves.options()), sums};
  }

 private:
  at::Tensor encode(const Batch& batch) const {
    ops::RowProgram program(kVectorWidth);
    Value x = ops::RowProgram::kInput;
    x = input_.append_to(program, x, [&](const nn::RowLinear& linear) { return append(program, linear, x); });
    // The maximum that is appended to each vector is the same along a polyline, so it is multiplied once for each.
    const auto with_maximum = [&] {
      return [&program, x, largest = program.maximum(x)](const nn::RowLinear& linear) {
        const std::vector<at::Tensor> halves = linear.weight.chunk(2, 1);
        return program.linear(x, halves[0], {}, program.linear(largest, halves[1], linear.bias));
      };
    };
    for (const Block& layer : layers_) x = layer.append_to(program, x, with_maximum());
    program.maximum(with_maximum()(*summary_));
    const at::ScalarType type = summary_->weight.scalar_type();
    const at::Tensor features =
        program.run({batch["vectors"].to(type), batch["polylines"], batch["polyline"]}).to(type);
    return features / at::linalg_vector_norm(features, 2, 1, /*keepdim=*/true).clamp_min(1e-12);
  }

  Block input_;
  std::vector<Block> layers_;
  std::shared_ptr<nn::RowLinear> summary_;
  SelfAttention global_;
  Decoder decoder_;
  std::optional<Decoder> completion_;
};

class VectorNetMethod : public Method {
 public:
  explicit VectorNetMethod(const ModelSettings& settings) : settings_(settings) {
    terms = {{"regression", "samples"}};
    if (settings.completion) terms.push_back({"completion", "samples"});
  }

  std::shared_ptr<Forecaster> make_model() const override {
    return std::make_shared<VectorNet>(settings_, settings_.width.value());
  }

  Inputs make_inputs(const Scene& scene, const Draw& draw) const override {
    Inputs inputs;
    Inputs::Table& vectors = inputs.table("vectors", {kVectorWidth});
    Inputs::Table& identifiers = inputs.table("identifiers", {2});
    std::vector<int64_t>& owners = inputs.link("polyline", {"identifiers"});
    std::vector<int64_t>& lengths = inputs.segments["polylines"];
    Bounds bounds;
    const auto add_vector = [&](Place place, Place move, int64_t step, const LaneFlags& flags) {
      vectors.add({place.x, place.y, move.x, move.y, static_cast<double>(step), one_if(flags.has_traffic_control),
                   one_if(flags.turns_left), one_if(flags.turns_right), one_if(flags.is_intersection),
                   static_cast<double>(lengths.size())});
      owners.push_back(std::ssize(lengths));
      bounds.add(place);
    };
    const auto end_polyline = [&](int64_t points) {
      lengths.push_back(points - 1);
      identifiers.add(std::exchange(bounds, {}).low);
    };
    for (const Track& track : scene.tracks) {
      const std::vector<int64_t> steps = observed_steps(track, scene.horizon);
      if (steps.size() < 2 || !is_in_range(track.places[steps.back()])) continue;
      for (size_t i = 1; i < steps.size(); ++i)
        add_vector(track.places[steps[i - 1]], track.places[steps[i]] - track.places[steps[i - 1]], steps[i - 1], {});
      end_polyline(std::ssize(steps));
    }
    for (const auto& [points, flags, is_close] : scene.graph.lanes) {
      for (size_t i = 1; i < points.size(); ++i)
        add_vector((points[i] + points[i - 1]) * 0.5, points[i] - points[i - 1], 0, flags);
      end_polyline(std::ssize(points));
    }
    inputs.segments["scenes"] = {std::ssize(lengths)};
    inputs.link("agent", {"identifiers"}) = {0};
    std::vector<int64_t>& hidden = inputs.link("hidden", {"identifiers"});
    Inputs::Table& hidden_weights = inputs.table("hidden weights", {1});
    if (settings_.completion && draw.purpose == Purpose::train && lengths.size() > 1) {
      hidden = {1 + Random(draw.key).below(std::ssize(lengths) - 1)};
      hidden_weights.add({1.0});
    }
    return inputs;
  }

 private:
  ModelSettings settings_;
};

}  // namespace

std::unique_ptr<Method> make_vectornet(const ModelSettings& settings) {
  return std::make_unique<VectorNetMethod>(settings);
}

}  // namespace lockstep::forecasting
