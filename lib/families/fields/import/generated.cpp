#include <cmath>
#include <complex>
#include <numbers>

#include "lib/core/error.h"
#include "lib/families/fields/import/sources.h"
#include "lib/family/generated_data.h"

namespace lockstep::fields {
namespace {

constexpr int kWaves = 2;
constexpr double kTurn = 2 * std::numbers::pi;

/// The target is the field a time step later, or the mean square of each channel. A series is one trajectory.
class Waves : public Items {
 public:
  Waves(const GeneratorSettings& settings, int64_t records, Key key)
      : channels_(settings.channels), records_(records), key_(key) {
    const auto form = [&](const char* name, bool is_field) {
      const std::string layout = (settings.task == "next_step" ? "tc" : "nc") +
                                 std::string("xyz").substr(0, is_field ? settings.size.size() : 0);
      return std::vector<grids::VariableForm>{{name, name, layout, {channels_}, {""}, Json::object()}};
    };
    const auto all = [&](double mean, double deviation) {
      return Statistics{std::vector(channels_, mean), std::vector(channels_, deviation)};
    };
    plan_ = {.task = settings.task,
             .inputs = form("waves", true),
             .grid = settings.size,
             .is_periodic = std::vector(settings.size.size(), false),
             .of_inputs = all(0, 0.6)};
    plan_.targets = form(plan_.is_series() ? "waves" : "target", !plan_.has_numbers());
    plan_.of_targets = plan_.has_numbers() ? all(1.0 / 3, 0.2) : all(0, plan_.is_series() ? 0.3 : 0.6);
    description_ = plan_.describe();
  }

  const Description& description() const override { return description_; }
  int64_t size() const override { return records_; }
  bool keeps_order() const override { return true; }
  int64_t typical_bytes() const override { return 8 * channels_ * count_elements(plan_.grid); }
  uint64_t stamp(int64_t item) const override { return make_key(key_, item); }

  Record convert(int64_t item) const override {
    const int64_t group = plan_.is_series() ? 0 : item;
    Record record = make_record(fmt::format("waves {}", item), group, item - group, {});
    Array energies = Array::zeros(DType::float32, {channels_});
    record.push_back(draw(group, item - group, energies));
    if (!plan_.is_series()) record.push_back(plan_.has_numbers() ? energies : draw(group, 1, energies));
    return record;
  }

 private:
  Array draw(int64_t group, int64_t step, Array& energies) const {
    Shape shape = plan_.grid;
    shape.insert(shape.begin(), channels_);
    Array frame = Array::zeros(DType::float32, shape);
    const int64_t cells = count_elements(plan_.grid);
    const int64_t line = shape.back();
    Random random(make_key(key_, group));
    for (int64_t wave = 0; wave < channels_ * kWaves; ++wave) {
      float* const out = reinterpret_cast<float*>(frame.bytes.data()) + wave / kWaves * cells;
      const double height = random.uniform();
      const double phase = random.uniform(0, kTurn) - 0.5 * static_cast<double>(step);
      const std::array<int64_t, 3> periods{1 + wave % kWaves, random.below(3),
                                           random.below(3)};  // From the last axis on.
      std::vector<std::complex<double>> along(line);
      for (int64_t x = 0; x < line; ++x)
        along[x] = std::polar(height, kTurn * static_cast<double>(periods[0] * x) / static_cast<double>(line));
      for (int64_t row = 0; row < cells / line; ++row) {
        double angle = phase;
        for (int64_t axis = 1, rest = row; axis < std::ssize(plan_.grid); rest /= shape.end()[-1 - axis++])
          angle += kTurn * static_cast<double>(periods[axis] * rest) / static_cast<double>(shape.end()[-1 - axis]);
        const std::complex<double> turn = std::polar(1.0, angle);
        for (int64_t x = 0; x < line; ++x)
          out[row * line + x] += static_cast<float>(along[x].real() * turn.real() - along[x].imag() * turn.imag());
      }
      reinterpret_cast<float*>(energies.bytes.data())[wave / kWaves] += static_cast<float>(height * height / 2);
    }
    return frame;
  }

  int64_t channels_;
  int64_t records_;
  Key key_;
  Plan plan_;
  Description description_;
};

}  // namespace

void GeneratorSettings::declare(Schema& schema) {
  declare_generated_data(schema, *this, "fields", [&] {
    schema.add("data.generated.size", size, "Number of cells along each of the generated grid's one to three axes")
        .within(1, 1 << 20);
    schema.add("data.generated.channels", channels, "Number of generated input channels, and of target channels")
        .within(1, 1024);
    schema
        .add(
            "data.generated.task", task,
            "What is predicted from a generated field: another field, its next time step, or a number for each channel")
        .one_of({"fields", "next_step", "numbers"});
  });
}

std::unique_ptr<Items> generate_waves(const GeneratorSettings& settings, int64_t history, bool is_training) {
  if (settings.size.empty() || settings.size.size() > 3 ||
      count_elements(settings.size) > INT32_MAX / settings.channels)
    bad_input(
        "data.generated.size must have one to three axes, and give under 2^31 values with data.generated.channels");
  const int64_t records = generated_samples(settings, is_training) + (settings.task == "next_step" ? history : 0);
  return std::make_unique<Waves>(settings, records, generated_key(settings, is_training));
}

}  // namespace lockstep::fields
