// A whole family, built outside Lockstep's tree: a perceptron learns y from a few numbers x.

#include <ATen/ATen.h>

#include "app/run.h"
#include "lib/core/hash.h"
#include "lib/core/random.h"
#include "lib/formats/csv.h"
#include "lib/nn/blocks.h"
#include "lib/train/loop.h"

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

struct Perceptron : nn::Module {
  explicit Perceptron(int64_t width)
      : hidden(nn::attach<nn::Linear>(*this, "hidden", kInputs, width)),
        out(nn::attach<nn::Linear>(*this, "out", width, 1)) {}
  at::Tensor forward(const at::Tensor& x) const {
    return out->forward(hidden->forward(x.to(hidden->weight)).tanh()).squeeze(1);
  }

  std::shared_ptr<nn::Linear> hidden;
  std::shared_ptr<nn::Linear> out;
};

class Regression {
 public:
  static constexpr const char* kName = "regression";
  using Model = Perceptron;
  using Sample = at::Tensor;
  struct Settings {
    int64_t width = 32;
    void declare(Schema& schema) { schema.add("model.width", width, "Of the hidden layer").at_least(1); }
    static std::string model_name() { return "perceptron"; }
  };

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

  Regression(Settings& settings, const Description& /*training_data*/) : width_(settings.width) {}
  static void check(const Reader& reader) { reader.description().field_index("row"); }
  std::shared_ptr<Model> make_model() const { return std::make_shared<Model>(width_); }
  static std::vector<std::string> load_pretrained(Model& /*model*/) { return {}; }

  static Sample load(const Reader& reader, const Draw& draw) {
    Array row = reader.open(draw.index)->read("row");
    return at::from_blob(row.bytes.data(), row.shape, at::kDouble).clone();
  }
  static Batch collate(std::span<const Sample> samples) {
    const at::Tensor rows = at::stack({samples.data(), samples.size()});
    return {{{"x", rows.slice(1, 0, kInputs)}, {"y", rows.select(1, kInputs)}}};
  }

  // Sums, never means: the loop makes them global, and so the rank count does not matter.
  static LossLayout loss_layout() { return {.terms = {{"squares"}}, .replayable = true}; }
  static Sums measure(Model& model, const Batch& batch) {
    const at::Tensor like = model.out->weight;
    return {{"squares", (model.forward(batch["x"]).to(like) - batch["y"].to(like)).square().sum()}};
  }
  static Terms loss(const Sums& sums, const Counts& counts) {
    return {{"squares", sums.at("squares") / counts.at("samples")}};
  }

  static ScoreLayout score_layout() { return {.counts = 1, .columns = 1, .rankings = {{"rmse", false}}}; }
  static Tally score(Model& model, const Batch& batch) {
    return {at::full({1}, batch.samples, at::kLong), measure(model, batch).at("squares").view({1, 1})};
  }
  static Json summarise(const Tally& tally) {
    const double mean = tally.rows.sum().item<double>() / tally.counts.item<double>();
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
  int64_t width_;
};

}  // namespace

int main(int argc, char** argv) { return run(argc, argv, std::array{make_family_entry<Regression>()}); }
