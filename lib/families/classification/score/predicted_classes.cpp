#include "lib/families/classification/score/predicted_classes.h"

#include <algorithm>
#include <numeric>

#include "data_hdf5/user_file.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/cloud_files.h"
#include "lib/formats/csv.h"

namespace lockstep::classification {
namespace {

constexpr size_t kMostRanked = PredictedClasses::kMostRanked;
constexpr int64_t kMostJsonBytes = 64 << 20;

PredictedClasses read_json_files(const std::vector<NamedFile>& files) {
  PredictedClasses result;
  for (const auto& [path, name] : files) {
    const Json best = parse_json(read_file(path, kMostJsonBytes), path);
    PredictedClasses::Entry& entry = result.entries.emplace_back(PredictedClasses::Entry{name});
    for (const Json& each : best) {
      const Json text = each.is_object() ? each.value("id", each.value("name", Json())) : Json();
      if (!text.is_string() || !each.value("class", Json()).is_number_integer()) break;
      if (entry.ranked.size() < kMostRanked)
        entry.ranked.push_back(result.index_of(text.get<std::string>(), each["class"].get<int64_t>()));
    }
    if (entry.ranked.empty())
      bad_input("{} is not a list of objects with \"class\" and \"name\", as trainer predict writes it", path.string());
  }
  return result;
}

PredictedClasses read_hdf5(const Path& path) {
  const UserHdf5File file(path);
  PredictedClasses result;
  const std::vector<std::string> images = file.read_texts("files");
  result.set_all_classes(file.read_texts("classes"), path);
  if (result.classes.empty() || file.shape("logits") != Shape{std::ssize(images), std::ssize(result.classes)})
    bad_input("{}: 'logits' must have a row for each of 'files' and a column for each of 'classes'", path.string());
  for (int64_t row = 0; const std::string& image : images)
    result.entries.push_back({image, PredictedClasses::rank(file.read("logits", row++, 1))});
  return result;
}

}  // namespace

std::vector<size_t> PredictedClasses::rank(std::span<const double> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + static_cast<ptrdiff_t>(std::min(kMostRanked, order.size()));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](size_t a, size_t b) { return std::pair(scores[a], b) > std::pair(scores[b], a); });
  return {order.begin(), end};
}

size_t PredictedClasses::index_of(std::string_view text, std::optional<int64_t> number) {
  const auto [place, is_new] = indices.emplace(composed(std::string(without_formula_guard(text))), classes.size());
  if (is_new) classes.push_back({place->first, number ? number : parse_integer(text)});
  return place->second;
}

void PredictedClasses::set_all_classes(const std::vector<std::string>& texts, const Path& file) {
  for (int64_t number = 0; const std::string& text : texts) index_of(text, number++);
  if (classes.size() != texts.size()) bad_input("{} has two columns for one class", file.string());
  lists_all_classes = true;
}

PredictedClasses PredictedClasses::read(const ScoreRequest& request) {
  const Path& first = request.predicted_files.front().path;
  if (to_lower(first.extension().string()) == ".json") return read_json_files(request.predicted_files);
  return is_named_like_hdf5(first) ? read_hdf5(first) : read_predicted_table(first, request.option("predicted"));
}

bool is_prediction_file(const Path& file, bool is_alone) {
  const std::string extension = to_lower(file.extension().string());
  if (extension != ".json")
    return is_alone && (extension == ".csv" || extension == ".tsv" || extension == ".txt" || is_named_like_hdf5(file));
  // Other programs leave JSON objects with their settings among their predictions.
  std::string start(16, ' ');
  File(file, File::Mode::read).read_some(writable_bytes_of(start));
  return !trim(start).starts_with('{');
}

}  // namespace lockstep::classification
