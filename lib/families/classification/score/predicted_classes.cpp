#include "lib/families/classification/score/predicted_classes.h"

#include <algorithm>
#include <numeric>

#include "data_hdf5/user_file.h"
#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/cloud_files.h"
#include "lib/families/classification/import/list_file.h"
#include "lib/families/classification/results.h"
#include "lib/formats/csv.h"
#include "lib/formats/raster.h"
#include "lib/formats/table.h"

namespace lockstep::classification {
namespace {

constexpr size_t kMostRanked = 5;
constexpr int64_t kMostJsonBytes = 64 << 20;

std::vector<size_t> rank(std::span<const double> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + static_cast<ptrdiff_t>(std::min(kMostRanked, order.size()));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](size_t a, size_t b) { return std::pair(scores[a], b) > std::pair(scores[b], a); });
  return {order.begin(), end};
}

class Builder {
 public:
  size_t index_of(std::string_view text, std::optional<int64_t> number = std::nullopt) {
    const auto [place, is_new] = indices_.emplace(composed(std::string(without_formula_guard(text))), indices_.size());
    if (is_new) result.classes.push_back({place->first, number ? number : parse_integer(text)});
    return place->second;
  }

  void set_all_classes(const std::vector<std::string>& texts, const Path& file) {
    for (int64_t number = 0; const std::string& text : texts) index_of(text, number++);
    if (result.classes.size() != texts.size()) bad_input("{} has two columns for one class", file.string());
    result.lists_all_classes = true;
  }

  PredictedClasses result;

 private:
  std::map<std::string, size_t> indices_;
};

PredictedClasses read_json_files(const std::vector<NamedFile>& files) {
  Builder builder;
  for (const auto& [path, name] : files) {
    const Json best = parse_json(read_file(path, kMostJsonBytes), path);
    PredictedClasses::Entry& entry = builder.result.entries.emplace_back(PredictedClasses::Entry{name});
    for (const Json& each : best) {
      const Json text = each.is_object() ? each.value("id", each.value("name", Json())) : Json();
      if (!text.is_string() || !each.value("class", Json()).is_number_integer()) break;
      if (entry.ranked.size() < kMostRanked)
        entry.ranked.push_back(builder.index_of(text.get<std::string>(), each["class"].get<int64_t>()));
    }
    if (entry.ranked.empty())
      bad_input("{} is not a list of objects with \"class\" and \"name\", as trainer predict writes it", path.string());
  }
  return builder.result;
}

PredictedClasses read_hdf5(const Path& path) {
  const UserHdf5File file(path);
  Builder builder;
  const std::vector<std::string> images = file.read_texts("files");
  builder.set_all_classes(file.read_texts("classes"), path);
  if (builder.result.classes.empty() ||
      file.shape("logits") != Shape{std::ssize(images), std::ssize(builder.result.classes)})
    bad_input("{}: 'logits' must have a row for each of 'files' and a column for each of 'classes'", path.string());
  for (int64_t row = 0; const std::string& image : images)
    builder.result.entries.push_back({image, rank(file.read("logits", row++, 1))});
  return builder.result;
}

/// A table with a heading; docs/results.md says how its columns are found.
class Table {
 public:
  explicit Table(const Path& path) : path_(path), table_(path, {has_image, has_number}) {
    const std::vector<size_t> images =
        table_.columns_named({"file", "filename", "path", "filepath", "imagepath", "imagename", "imagefile", "image",
                              "img", "imageid", "id"});
    image_column_ = images.empty() ? 0 : images.front();
    find_ranked_columns();
    find_score_columns();
  }

  /// False if it is no more than a list of images and classes.
  bool has_more_than_a_list() const { return !score_columns_.empty() || !ranked_columns_.empty(); }

  PredictedClasses read() {
    std::vector<double> scores(score_columns_.size());
    while (table_.next()) {
      PredictedClasses::Entry entry{std::string(without_formula_guard(field(image_column_)))};
      std::ranges::replace(entry.image, '\\', '/');
      for (const size_t column : ranked_columns_) entry.ranked.push_back(class_in(column));
      for (size_t i = 0; i < scores.size(); ++i) {
        const std::optional<double> score = table_.number(score_columns_[i]);
        if (!score)
          bad_input("{}: the column {} has no finite number", table_.where(), table_.describe(score_columns_[i]));
        scores[i] = *score;
      }
      for (const size_t next : rank(scores)) {
        if (entry.ranked.size() < kMostRanked && std::ranges::count(entry.ranked, next) == 0)
          entry.ranked.push_back(next);
      }
      builder_.result.entries.push_back(std::move(entry));
    }
    return builder_.result;
  }

 private:
  static bool has_image(const TableReader::Row& row) { return std::ranges::any_of(row.fields, is_named_like_an_image); }
  /// A heading may have class numbers too, but it does not begin with one, and has no fractions.
  static bool has_number(const TableReader::Row& row) {
    const auto is_fraction = [](const std::string& field) { return parse_real(field) && !parse_integer(field); };
    return row.fields.size() > 1 && (parse_integer(row.fields[0]) || std::ranges::any_of(row.fields, is_fraction));
  }

  const std::string& field(size_t column) const {
    if (column >= table_.row().fields.size() || table_.row().fields[column].empty())
      bad_input("{}: the column {} is empty", table_.where(), table_.describe(column));
    return table_.row().fields[column];
  }

  size_t class_in(size_t column) {
    const size_t index = builder_.index_of(field(column));
    if (score_columns_.empty() || index < score_columns_.size()) return index;
    // The class may be given by its number, and the columns by name.
    const std::optional<int64_t> number = builder_.result.classes[index].number;
    if (!number || *number < 0 || *number >= std::ssize(score_columns_))
      bad_input("{}: the class '{}' has no column of probabilities", table_.where(), field(column));
    return *number;
  }

  void find_ranked_columns() {
    for (const char* word : {"prediction", "predicted", "predictedclass", "predictedlabel", "pred", "ypred", "class",
                             "label", "index", "classid", "classname", "category", "top"}) {
      // Ours are class, class_2 and so on; timm's are label_0, label_1 and so on.
      for (size_t place = 0; place <= kMostRanked + 1 && ranked_columns_.size() < kMostRanked; ++place) {
        const std::vector<size_t> found = table_.columns_named({word + (place > 0 ? std::to_string(place - 1) : "")});
        if (!found.empty() && found.front() != image_column_) ranked_columns_.push_back(found.front());
      }
      if (!ranked_columns_.empty()) return;
    }
  }

  void find_score_columns() {
    const TableReader::Fields& heading = table_.heading();
    std::vector<std::string> texts;
    const auto add = [&](size_t column, size_t prefix) {
      score_columns_.push_back(column);
      texts.push_back(heading[column].substr(prefix));
    };
    // With several ranked classes, prob_0 is the probability of the first of them, and not of the class 0.
    for (size_t column = 0; column < heading.size() && ranked_columns_.size() <= 1; ++column) {
      if (to_lower(heading[column]).starts_with(kProbabilityPrefix)) add(column, kProbabilityPrefix.size());
    }
    if (score_columns_.empty() && ranked_columns_.empty() && heading.size() > 2) {
      for (size_t column = 0; column < heading.size(); ++column) {
        if (column != image_column_ && !heading[column].empty()) add(column, 0);
      }
      note("columns of scores", path_,
           "it has no column named class, so each column after the image's is taken as one class's scores");
    }
    if (score_columns_.size() == 1) score_columns_.clear();
    if (!score_columns_.empty()) builder_.set_all_classes(texts, path_);
  }

  Path path_;
  TableReader table_;
  size_t image_column_ = 0;
  std::vector<size_t> ranked_columns_;
  std::vector<size_t> score_columns_;
  Builder builder_;
};

PredictedClasses read_table(const Path& path) {
  if (Table table(path); table.has_more_than_a_list()) return table.read();
  Builder builder;
  for (const ListFile::Entry& entry : ListFile::read(path, std::nullopt).entries)
    builder.result.entries.push_back({entry.image, {builder.index_of(entry.label)}});
  return builder.result;
}

}  // namespace

PredictedClasses PredictedClasses::read(const ScoreRequest& request) {
  const Path& first = request.predicted_files.front().path;
  if (to_lower(first.extension().string()) == ".json") return read_json_files(request.predicted_files);
  return is_named_like_hdf5(first) ? read_hdf5(first) : read_table(first);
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
