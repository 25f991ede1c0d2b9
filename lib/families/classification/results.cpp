#include "lib/families/classification/results.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "data_hdf5/result_file.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/csv.h"

namespace lockstep::classification {
namespace {

template <class Value>
std::span<const Value> row_of(const at::Tensor& table, size_t row) {
  return {table.const_data_ptr<Value>() + row * table.size(1), static_cast<size_t>(table.size(1))};
}

}  // namespace

ResultFormat::ResultFormat(std::vector<std::string> ids, std::vector<std::string> names, std::optional<int64_t> top_k)
    : ids_(std::move(ids)), names_(std::move(names)), class_cells_(ids_.size()), top_k_(top_k) {
  if (top_k_) top_k_ = std::min(*top_k_, std::ssize(ids_));
  const bool has_names = ids_ != names_;
  for (size_t i = 0; i < ids_.size(); ++i)
    class_cells_[i] = csv_text(ids_[i]) + (has_names ? "," + csv_text(names_[i]) : "");
}

std::vector<std::string> ResultFormat::put(std::span<const PredictionSample> samples, const at::Tensor& logits,
                                           const at::Tensor& embeddings) const {
  const at::Tensor chances = logits.to(at::kDouble).softmax(1).contiguous();
  if (std::isnan(chances.sum().item<double>())) {
    for (size_t i = 0; i < samples.size(); ++i)
      check_prediction_is_finite(chances[static_cast<int64_t>(i)], samples[i].name);
  }
  std::vector<std::string> results(samples.size());
  if (kind == Kind::hdf5) {
    at::Tensor rows = logits.to(at::kFloat).contiguous();
    if (embeddings.defined()) rows = at::cat({rows, embeddings.to(at::kFloat)}, 1).contiguous();
    for (size_t i = 0; i < samples.size(); ++i) {
      const ByteView bytes = bytes_of(row_of<float>(rows, i));
      results[i].assign(bytes.begin(), bytes.end());
    }
    return results;
  }
  const int64_t listed = top_k_.value_or(kind == Kind::csv ? 1 : std::min<int64_t>(5, logits.size(1)));
  const at::Tensor ranked = std::get<1>(logits.topk(listed, /*dim=*/1)).contiguous();
  for (size_t i = 0; i < samples.size(); ++i) {
    results[i] = kind == Kind::csv
                     ? csv_cells(row_of<int64_t>(ranked, i), row_of<double>(chances, i))
                     : write_json_file(samples[i].outputs[0], row_of<int64_t>(ranked, i), row_of<double>(chances, i));
  }
  return results;
}

std::string ResultFormat::write_json_file(const Path& path, std::span<const int64_t> ranked,
                                          std::span<const double> chances) const {
  constexpr size_t kMostLogged = 5;
  Json best = Json::array();
  std::vector<std::string> shown;
  for (const int64_t label : ranked) {
    best.push_back({{"class", label}, {"name", names_[label]}, {"probability", chances[label]}});
    if (ids_[label] != names_[label]) best.back()["id"] = ids_[label];
    if (shown.size() < kMostLogged) shown.push_back(fmt::format("{} {:.1f}%", names_[label], 100 * chances[label]));
  }
  write_json(path, best);
  return fmt::format("{}", fmt::join(shown, ", "));
}

std::string ResultFormat::csv_heading() const {
  std::string heading = "file";
  for (int64_t place = 1; place <= top_k_.value_or(1); ++place) {
    const std::string suffix = place > 1 ? fmt::format("_{}", place) : "";
    heading += ",class" + suffix + (ids_ != names_ ? ",name" + suffix : "") + (top_k_ ? ",probability" + suffix : "");
  }
  for (size_t i = 0; !top_k_ && i < ids_.size(); ++i)
    heading += "," + csv_text(std::string(kProbabilityPrefix) + ids_[i]);
  return heading + "\n";
}

std::string ResultFormat::csv_cells(std::span<const int64_t> ranked, std::span<const double> chances) const {
  fmt::memory_buffer cells;
  const auto add_chance = [&](double chance) {
    fmt::format_to(fmt::appender(cells), ",{}", static_cast<float>(chance));
  };
  for (const int64_t label : ranked) {
    fmt::format_to(fmt::appender(cells), ",{}", class_cells_[label]);
    if (top_k_) add_chance(chances[label]);
  }
  if (!top_k_) std::ranges::for_each(chances, add_chance);
  return fmt::to_string(cells);
}

void ResultFormat::write_table(const Path& path, std::span<const TableRecord> records) const {
  constexpr size_t kBytesAtOnce = 1 << 20;
  if (kind == Kind::hdf5) return write_hdf5(path, records);
  AtomicFile out(path);
  std::string text = csv_heading();
  for (const auto& [name, cells] : records) {
    text.append(csv_text(name)).append(cells).push_back('\n');
    if (text.size() > kBytesAtOnce) out.file().write(bytes_of(std::exchange(text, {})));
  }
  out.file().write(bytes_of(text));
  out.commit();
}

void ResultFormat::write_hdf5(const Path& path, std::span<const TableRecord> records) const {
  const size_t bytes_of_logits = sizeof(float) * ids_.size();
  std::vector<std::string> files;
  std::vector<std::string_view> logits;
  std::vector<std::string_view> embeddings;
  for (const auto& [name, bytes] : records) {
    files.emplace_back(name);
    logits.push_back(bytes.substr(0, bytes_of_logits));
    embeddings.push_back(bytes.substr(bytes_of_logits));
  }
  Hdf5ResultFile out(path);
  out.add_texts("files", files);
  out.add_texts("classes", ids_);
  out.add_texts("class_names", names_);
  out.add("logits", DType::float32, {std::ssize(records), std::ssize(ids_)}, logits);
  if (const auto features = static_cast<int64_t>(embeddings.front().size() / sizeof(float)); features > 0)
    out.add("embeddings", DType::float32, {std::ssize(records), features}, embeddings);
  out.commit();
}

}  // namespace lockstep::classification
