// A whole family, built outside Lockstep's tree: a perceptron learns y from a few numbers x.

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/dropout.h>

#include "app/run.h"
#include "lib/core/hash.h"
#include "lib/core/random.h"
#include "lib/family/make_entry.h"
#include "lib/formats/csv.h"
#include "lib/nn/blocks.h"

using namespace lockstep;

namespace {

constexpr int64_t kInputs = 3;
using Row = std::array<double, kInputs + 1>;  // The inputs, and then y.

/// What `pack` stores, and what `data.path=synthetic` reads as it is.
class Rows : public Items {
 public:
  explicit Rows(std::vector<Row> rows) : rows_(std::move(rows)) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return std::ssize(rows_); }
  int64_t typical_bytes() const override { return sizeof(Row); }
  uint64_t stamp(int64_t item) const override { return hash_bytes(bytes_of(rows_[item])); }
  Record convert(int64_t item) const override {
    const ByteView bytes = bytes_of(rows_[item]);
    return {{DType::float64, {kInputs + 1}, {bytes.begin(), bytes.end()}}};
  }

 private:
  std::vector<Row> rows_;
  Description description_{"regression", {{"row", DType::float64, 1}}};
};

Splits import_table(const ImportRequest& request) {
  std::vector<Row> rows;
  for (CsvReader table(request.source, {"x0", "x1", "x2", "y"}); table.next();)
    rows.push_back({table.number(0), table.number(1), table.number(2), table.number(3)});
  if (rows.empty()) bad_input("{} has no rows", request.source.string());
  Splits splits;
  splits["train"] = std::make_unique<Rows>(std::move(rows));
  return splits;
}

struct Settings {
  int64_t width = 32;
  bool batch_norm = false;
  double dropout = 0;
  void declare(Schema& schema) {
    schema.add("model.width", width, "Number of units in the hidden layer").at_least(1);
    schema.add("model.batch_norm", batch_norm, "Apply batch norm to the hidden layer");
    schema.add("model.dropout", dropout, "Dropout probability after the hidden layer").within(0, 0.99);
  }
  static std::string model_name() { return "perceptron"; }
};

// Lockstep's layers and LibTorch's own can be mixed.
struct Perceptron : nn::Module {
  explicit Perceptron(const Settings& settings)
      : dropout(register_module("dropout", torch::nn::Dropout(settings.dropout))) {
    hidden = nn::attach<nn::Linear>(*this, "hidden", kInputs, settings.width);
    if (settings.batch_norm) norm = register_module("norm", torch::nn::BatchNorm1d(settings.width));
    out = nn::attach<nn::Linear>(*this, "out", settings.width, 1);
  }
  at::Tensor forward(const at::Tensor& x) {
    const at::Tensor features = hidden->forward(x.to(hidden->weight));
    return out->forward(dropout((norm ? norm(features) : features).tanh())).squeeze(1);
  }

  std::shared_ptr<nn::Linear> hidden, out;
  torch::nn::BatchNorm1d norm{nullptr};
  torch::nn::Dropout dropout;
};

class Regression {
 public:
  static constexpr const char* kName = "regression";
  using Model = Perceptron;
  using Sample = at::Tensor;
  using Settings = ::Settings;
  static std::vector<Importer> importers() { return {{"table", "a CSV with x0, x1, x2 and y", {}, import_table}}; }
  static std::unique_ptr<Items> generate(const Settings& /*settings*/, const std::string& split) {
    std::vector<Row> rows(split == "train" ? 4096 : 512);
    Random random(make_key(rows.size()));
    for (Row& row : rows) {
      std::ranges::generate(row, [&] { return random.uniform(-1, 1); });
      row.back() = std::sin(3 * row[0]) + row[1] * row[2];
    }
    return std::make_unique<Rows>(std::move(rows));
  }

  Regression(Settings& settings, const Description& /*training_data*/) : settings_(settings) {}
  static void check(const Reader& reader) { reader.description().field_index("row"); }
  std::shared_ptr<Model> make_model() const { return std::make_shared<Model>(settings_); }
  static std::vector<std::string> load_pretrained(Model& /*model*/) { return {}; }

  static Sample load(const Reader& reader, const Draw& draw) {
    Array row = reader.open(draw.index)->read("row");
    return at::from_blob(row.bytes.data(), row.shape, at::kDouble).clone();
  }
  static Batch collate(std::span<const Sample> samples) {
    const at::Tensor rows = at::stack({samples.data(), samples.size()});
    return {{{"x", rows.slice(1, 0, kInputs)}, {"y", rows.select(1, kInputs)}}};
  }

  // Return sums, never means. The training loop adds them over ranks, so the rank count does not matter.
  static LossLayout loss_layout() { return {.terms = {{"squares"}}, .replayable = true}; }
  static Sums measure(Model& model, const Batch& batch) {
    const at::Tensor like = model.out->weight;
    return {{"squares", (model.forward(batch["x"]).to(like) - batch["y"].to(like)).square().sum()}};
  }
  static Terms loss(const Sums& sums, const Counts& counts) {
    return {{"squares", sums.at("squares") / counts.at("samples")}};
  }

  static ScoreLayout score_layout() { return {.counts = 1, .columns = 1, .rankings = {{"rmse", false}}}; }
  static MetricTotals score(Model& model, const Batch& batch) {
    return {at::full({1}, batch.samples, at::kLong), measure(model, batch).at("squares").view({1, 1})};
  }
  static Json summarise(const MetricTotals& totals) {
    const double mean = totals.rows.sum().item<double>() / totals.counts.item<double>();
    return {{"loss", mean}, {"rmse", std::sqrt(mean)}};
  }

  static PredictionFiles prediction_files(const Path& input) {
    return input.extension() == ".csv" ? PredictionFiles::named_after(input, {".txt"}) : PredictionFiles{};
  }
  static std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                             std::span<const Path> outputs) {
    std::string lines;
    for (CsvReader table(inputs[0], {"x0", "x1", "x2"}); table.next();) {
      const at::Tensor x = at::tensor({table.number(0), table.number(1), table.number(2)});
      lines += fmt::format("{}\n", models.only().forward(x.unsqueeze(0)).item<double>());
    }
    write_atomically(outputs[0], lines);
    return "predicted";
  }

 private:
  Settings settings_;
};

}  // namespace

int main(int argc, char** argv) { return run(argc, argv, std::array{make_family_entry<Regression>()}); }
