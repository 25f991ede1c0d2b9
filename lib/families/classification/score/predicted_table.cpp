#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/families/classification/import/list_file.h"
#include "lib/families/classification/results.h"
#include "lib/families/classification/score/predicted_classes.h"
#include "lib/formats/csv.h"
#include "lib/formats/raster.h"
#include "lib/formats/table.h"

namespace lockstep::classification {
namespace {

using Columns = std::vector<size_t>;
using Row = TableReader::Row;

bool has_image(const Row& row) { return std::ranges::any_of(row.fields, is_named_like_an_image); }

bool is_fraction(const Row& row, size_t column) {
  const std::optional<double> number = TableReader::number_in(row, column);
  return number && *number != std::floor(*number);
}

/// A heading may have class numbers too, but it does not begin with one, and has no fractions.
bool has_number(const Row& row) {
  for (size_t column = 1; column < row.fields.size(); ++column) {
    if (parse_integer(row.fields[0]) || is_fraction(row, column)) return true;
  }
  return false;
}

/// Decides from the heading and the first row what the columns mean.
class Layout {
 public:
  Layout(const TableReader& table, const Path& path, const std::optional<std::string>& given) : table_(table) {
    const Columns images = table.columns_named({"file", "filename", "path", "filepath", "imagepath", "imagename",
                                                "imagefile", "image", "img", "imageid", "id"});
    image = images.empty() ? 0 : images.front();
    if (given) {
      ranked = table.columns_named({TableReader::key_of(*given)});
      if (ranked.size() != 1)
        bad_input("--predicted is '{}', but {} has no single column of that name", *given, path.string());
    } else {
      find_ranked();
    }
    find_scores();
    // Such a column may well hold the true classes, which would give a perfect score.
    const bool may_be_truth =
        !given && ranked.size() == 1 && TableReader::key_of(table.heading()[ranked[0]]) == "label";
    if (may_be_truth && !scores.empty()) ranked.clear();
    if (may_be_truth && !ranked.empty() && others(/*are_numbers=*/false).size() > 1) {
      bad_input("{}: the predictions could be in the column 'label' or in another; choose with --predicted COLUMN",
                path.string());
    }
    if (!ranked.empty()) {
      note("predicted column", path, fmt::format("took the predictions from the column {}", table.describe(ranked[0])));
    } else if (!scores.empty()) {
      note("predicted column", path,
           fmt::format("took the predictions from the highest of the columns {} to {}", table.describe(scores.front()),
                       table.describe(scores.back())));
    }
  }

  size_t image = 0;
  Columns ranked;
  Columns scores;
  std::vector<std::string> classes;  ///< Of the columns of scores.

 private:
  /// The named columns that hold numbers, or else text. Those before the image's column are row numbers.
  Columns others(bool are_numbers) const {
    Columns found;
    for (size_t column = are_numbers ? image + 1 : 0; column < table_.heading().size(); ++column) {
      if (column != image && !table_.heading()[column].empty() && table_.number(column).has_value() == are_numbers)
        found.push_back(column);
    }
    return found;
  }

  bool may_hold_classes(size_t column) const {
    return column != image && !is_fraction(table_.row(), column) && (column > image || !table_.number(column));
  }

  void find_ranked() {
    std::vector<std::string> words;
    for (const std::string& name : table_.heading()) {
      const std::string key = TableReader::key_of(name);
      if (key.starts_with("pred") || key.ends_with("pred"))
        words.push_back(key.substr(0, key.find_last_not_of("0123456789") + 1));
    }
    words.insert(words.end(), {"class", "label", "index", "classid", "classname", "category", "top"});
    for (const std::string& word : words) {
      // Ours are class, class_2 and so on; timm's are label_0, label_1 and so on.
      for (size_t place = 0; place <= PredictedClasses::kMostRanked + 1; ++place) {
        const Columns found = table_.columns_named({word + (place > 0 ? std::to_string(place - 1) : "")});
        if (!found.empty()) ranked.push_back(found.front());
      }
      if (!std::ranges::all_of(ranked, [&](size_t column) { return may_hold_classes(column); })) ranked.clear();
      ranked.resize(std::min(ranked.size(), PredictedClasses::kMostRanked));
      if (!ranked.empty()) return;
    }
    if (const Columns texts = others(/*are_numbers=*/false);
        texts.size() == 1 && others(/*are_numbers=*/true).size() < 2)
      ranked = texts;
  }

  void find_scores() {
    const TableReader::Fields& heading = table_.heading();
    // With several ranked classes, prob_0 is the probability of the first of them, and not of the class 0.
    for (size_t column = 0; column < heading.size() && ranked.size() <= 1; ++column) {
      if (to_lower(heading[column]).starts_with(kProbabilityPrefix)) scores.push_back(column);
    }
    size_t prefix = kProbabilityPrefix.size();
    if (scores.empty() && ranked.empty()) {
      scores = others(/*are_numbers=*/true);
      prefix = scores.empty() ? 0 : heading[scores[0]].find('_') + 1;
      for (const size_t column : scores) {
        if (!heading[column].starts_with(heading[scores[0]].substr(0, prefix))) prefix = 0;
      }
    }
    if (scores.size() == 1) scores.clear();
    for (const size_t column : scores) classes.push_back(heading[column].substr(prefix));
  }

  const TableReader& table_;
};

/// Finds the column of scores that a class belongs to. The class may be given by its number, or in another letter case.
size_t place_among_scores(std::string_view text, const PredictedClasses& result, const TableReader& table) {
  text = without_formula_guard(text);
  if (const auto found = result.indices.find(std::string(text)); found != result.indices.end()) return found->second;
  for (const auto& [name, index] : result.indices) {
    if (to_lower(name) == to_lower(text)) return index;
  }
  const int64_t number = parse_integer(text).value_or(-1);
  if (number < 0 || number >= std::ssize(result.classes))
    bad_input("{}: the class '{}' has no column of probabilities", table.where(), text);
  return number;
}

void add_row(const TableReader& table, const Layout& layout, PredictedClasses& result) {
  const auto field = [&](size_t column) {
    return column < table.row().fields.size() ? table.row().fields[column] : "";
  };
  PredictedClasses::Entry entry{std::string(without_formula_guard(field(layout.image)))};
  std::ranges::replace(entry.image, '\\', '/');
  if (!layout.ranked.empty() && field(layout.ranked[0]).empty())
    return note_warning("row without a prediction", table.where(), "it has no class, and is left out");
  for (const size_t column : layout.ranked) {
    if (field(column).empty()) break;
    entry.ranked.push_back(layout.scores.empty() ? result.index_of(field(column))
                                                 : place_among_scores(field(column), result, table));
  }
  std::vector<double> scores;
  for (const size_t column : layout.scores) {
    const std::optional<double> score = table.number(column);
    if (!score) bad_input("{}: the column {} has no finite number", table.where(), table.describe(column));
    scores.push_back(*score);
  }
  for (const size_t next : PredictedClasses::rank(scores)) {
    if (entry.ranked.size() < PredictedClasses::kMostRanked && std::ranges::count(entry.ranked, next) == 0)
      entry.ranked.push_back(next);
  }
  result.entries.push_back(std::move(entry));
}

}  // namespace

PredictedClasses read_predicted_table(const Path& path, const std::optional<std::string>& class_column) {
  PredictedClasses result;
  TableReader table(path, {has_image, has_number});
  if (!table.next()) return result;
  const Layout layout(table, path, class_column);
  if (layout.ranked.empty() && layout.scores.empty()) {
    for (const ListFile::Entry& entry : ListFile::read(path, std::nullopt).entries)
      result.entries.push_back({entry.image, {result.index_of(entry.label)}});
    return result;
  }
  if (!layout.scores.empty()) result.set_all_classes(layout.classes, path);
  for (bool has_row = true; has_row; has_row = table.next()) add_row(table, layout, result);
  return result;
}

}  // namespace lockstep::classification
