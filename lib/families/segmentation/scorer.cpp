#include "lib/families/segmentation/scorer.h"

#include <ATen/ATen.h>

#include <set>

#include "lib/core/text.h"
#include "lib/families/segmentation/import/class_table.h"
#include "lib/families/segmentation/metrics.h"

namespace lockstep::segmentation {
namespace {

constexpr size_t kMostPairsOfMarks = size_t{256} * 256;

/// What a mask holds at a pixel: a value, a colour, or both in a file with a palette. Nodata has neither.
struct Mark {
  std::optional<int64_t> value;
  std::optional<Colour> colour;
  bool is_index = false;  // Into a palette.

  auto operator<=>(const Mark&) const = default;
  std::string text() const {
    return value ? fmt::format("value {}", *value) : "colour " + format_colour(colour.value());
  }
};

class MaskFile {
 public:
  explicit MaskFile(const Path& path)
      : path_(path), raster_(with_context(path, [&] { return upright(open_raster(path)); })), row_(info().row_bytes()) {
    if (info().format == RasterFormat::jpeg || info().bands > 4 ||
        (info().bands >= 3 && info().type != SampleType::uint8))
      bad_input("{} is no mask; expected a PNG, TIFF or BMP file with one band or with 8-bit colours", path.string());
  }

  const RasterInfo& info() const { return raster_->info(); }
  void next_row() {
    with_context(path_, [&] { raster_->read_row(row_.data()); });
  }

  bool is_like_previous(size_t x) const {
    const size_t bytes = size_of(info().type) * info().bands;
    return std::equal(&row_[(x - 1) * bytes], &row_[x * bytes], &row_[x * bytes]);
  }

  Mark at(size_t x) const {
    const auto sample = [&](int band) { return sample_at(row_.data(), x * info().bands + band, info().type); };
    const double value = sample(0);
    if (info().bands >= 3) {
      const Colour colour{static_cast<uint8_t>(value), static_cast<uint8_t>(sample(1)),
                          static_cast<uint8_t>(sample(2))};
      return {colour[0] == colour[1] && colour[0] == colour[2] ? std::optional<int64_t>(colour[0]) : std::nullopt,
              colour};
    }
    if (std::isnan(value) || value == info().nodata) return {};
    if (value != std::floor(value) || std::abs(value) > 1e15)
      bad_input("{} has the value {}, which is no class", path_.string(), value);
    const auto whole = static_cast<int64_t>(value);
    if (whole < 0 || whole >= std::ssize(info().palette)) return {whole};
    return {whole, info().palette[whole], /*is_index=*/true};
  }

 private:
  Path path_;
  std::unique_ptr<RasterReader> raster_;
  std::vector<uint8_t> row_;
};

struct Comparison {
  std::map<std::pair<Mark, Mark>, int64_t> pixels;  // By label and prediction.
  std::vector<Colour> palette;                      // Of the prediction.
};

Comparison compare(const FilePair& pair) {
  MaskFile label(pair.label);
  MaskFile prediction(pair.prediction);
  const auto [width, height] = label.info().size;
  if (prediction.info().size != label.info().size) {
    bad_input("{} is {}x{}, but {} is {}x{}", pair.prediction.string(), prediction.info().size.width,
              prediction.info().size.height, pair.label.string(), width, height);
  }
  Comparison comparison{.palette = prediction.info().palette};
  for (int y = 0; y < height; ++y) {
    label.next_row();
    prediction.next_row();
    int64_t* count = nullptr;
    for (size_t x = 0; x < static_cast<size_t>(width); ++x) {
      if (x == 0 || !label.is_like_previous(x) || !prediction.is_like_previous(x))
        count = &comparison.pixels[{label.at(x), prediction.at(x)}];
      ++*count;
    }
    if (comparison.pixels.size() > kMostPairsOfMarks)
      bad_input("{} or {} has too many different values to be a mask", pair.prediction.string(), pair.label.string());
  }
  return comparison;
}

/// Decides which class each mark stands for, from the flags or else from the marks of all files.
class Meanings {
 public:
  Meanings(const ScoreRequest& request, const std::vector<Comparison>& comparisons)
      : has_table_(request.option("classes").has_value()),
        table_(ClassTable::from(ImportRequest{request.labels, request.options, std::nullopt, request.log})) {
    std::array<std::set<Mark>, 2> sides;  // Of the labels, and of the predictions.
    for (const Comparison& comparison : comparisons) {
      for (const auto& [marks, count] : comparison.pixels) {
        sides[0].insert(marks.first);
        sides[1].insert(marks.second);
      }
    }
    std::set<Mark> all = sides[0];
    all.insert(sides[1].begin(), sides[1].end());
    const auto is_only_colour = [](const Mark& mark) { return mark.colour && !mark.value; };
    by_colour_ = has_table_ ? !table_.classes.colours.empty()
                            : std::ranges::any_of(all, is_only_colour) || have_shuffled_palettes(sides);
    if (by_colour_ && !has_table_) {
      if (std::ranges::any_of(all, [](const Mark& mark) { return mark.value && !mark.colour; }))
        bad_input("some masks have colours and others numbers; name a table of the classes' colours with --classes");
      number_colours(comparisons.front().palette, all, request.log);
    }
    const auto has_at_most = [](const std::set<Mark>& marks, int64_t high) {
      return std::ranges::all_of(marks, [&](const Mark& mark) { return mark.value == 0 || mark.value == high; });
    };
    const bool may_be_binary =
        !by_colour_ && !request.option("ignore") && table_.classes.count <= 2 && table_.by_value.at(255) == kIgnored;
    for (size_t side = 0; side < 2 && may_be_binary; ++side) {
      const std::set<Mark>& other = sides[1 - side];
      is_black_and_white_[side] =
          has_at_most(sides[side], 255) && !has_at_most(sides[side], 0) &&
          std::ranges::all_of(other, [](const Mark& mark) { return mark.value <= 1 || mark.value == 255; });
      if (is_black_and_white_[side])
        request.log.info(
            "the {} have only the values 0 and 255, so 255 is taken as class 1; --ignore 255 would leave it out",
            side == 0 ? "labels" : "predictions");
    }
  }

  const Classes& classes() const { return table_.classes; }

  /// Returns kIgnored for a mark that is to be left out.
  int64_t of(const Mark& mark, const Path& file, bool is_prediction) const {
    if (!mark.value && !mark.colour) return kIgnored;
    if (is_prediction && mark.is_index && mark.value == kIgnored) return kIgnored;
    if (mark.value == 255 && is_black_and_white_[is_prediction ? 1 : 0]) return 1;
    if (const auto found = table_.by_colour.find(mark.colour.value_or(Colour()));
        mark.colour && found != table_.by_colour.end() && (by_colour_ || found->second == kIgnored))
      return found->second;
    // The palette indices that trainer predict writes are class numbers, whatever codes the labels have.
    if (is_prediction && mark.is_index && has_table_ && mark.value < table_.classes.count) return mark.value.value();
    if (const auto found = table_.by_value.find(mark.value.value_or(-1)); mark.value && found != table_.by_value.end())
      return found->second;
    bad_input("{}: the {} belongs to no class; list it in a table for --classes, or in --ignore", file.string(),
              mark.text());
  }

 private:
  /// Whether both sides use the same colours, but at other indices of their palettes.
  static bool have_shuffled_palettes(const std::array<std::set<Mark>, 2>& sides) {
    const auto has_colour_of = [&](const Mark& mark) {
      return mark.is_index && std::ranges::count(sides[0], mark.colour, &Mark::colour) > 0;
    };
    return std::ranges::all_of(sides[1], has_colour_of) && !std::ranges::includes(sides[0], sides[1]);
  }

  /// The classes of the predictions' palette keep their numbers.
  void number_colours(std::vector<Colour> colours, const std::set<Mark>& marks, Log& log) {
    size_t used = 0;
    for (const Mark& mark : marks) {
      if (mark.is_index && mark.value != kIgnored) used = std::max<size_t>(used, mark.value.value() + 1);
    }
    if (colours.size() > kMostClasses) colours.resize(used);  // The palette is padded.
    const size_t of_palette = colours.size();
    for (const Mark& mark : marks) {
      if (mark.colour && !table_.by_colour.contains(*mark.colour) && std::ranges::count(colours, *mark.colour) == 0)
        colours.push_back(*mark.colour);
    }
    if (colours.size() > kMostClasses)
      bad_input("the masks have over {} colours; are they photographs, or were they resized with interpolation?",
                kMostClasses);
    for (const Colour colour : colours) {
      table_.by_colour.emplace(colour, table_.classes.names.size());
      table_.classes.names.push_back(format_colour(colour));
    }
    table_.classes.count = std::ssize(colours);
    if (of_palette > 0 && colours.size() > of_palette) {
      log.warn(
          "the labels have {} that the predictions' palette lacks, such as {}, and each counts as a class; --classes "
          "and --ignore take the same values as for trainer pack",
          format_count(static_cast<int64_t>(colours.size() - of_palette), "colour"),
          format_colour(colours[of_palette]));
    }
  }

  bool has_table_;
  ClassTable table_;
  bool by_colour_ = false;
  std::array<bool, 2> is_black_and_white_{};
};

/// Both are signs that the two sides encode their classes differently. `totals` is from count_overlaps().
void warn_of_mismatch(const at::Tensor& totals, const std::vector<std::string>& names, Log& log) {
  const auto first_where = [&](const at::Tensor& holds) { return names.at(holds.nonzero()[0].item<int64_t>()); };
  const at::Tensor only_predicted = (totals[1] == 0) & (totals[2] > 0);
  if (only_predicted.any().item<bool>()) {
    log.warn(
        "the class {} is predicted but in no label; if the two sides have other values for one class, name a table "
        "with --classes",
        first_where(only_predicted));
  }
  if (const auto missing = (totals[1].sum() - totals[2].sum()).item<int64_t>(); missing > 0)
    log.warn("the predictions have 255, nodata or an ignored value at {}, which count as wrong",
             format_count(missing, "labelled pixel"));
}

Json score(const ScoreRequest& request) {
  // The labels' folder may hold the photographs too.
  const auto may_be_mask = [](const Path& file) {
    return is_named_like_an_image(file) && !to_lower(file.extension().string()).starts_with(".jp");
  };
  const std::vector<FilePair> pairs = pair_with_labels(request, find_files(request.labels, may_be_mask));
  std::vector<Comparison> comparisons(pairs.size());
  for_each_pair(request, pairs.size(), [&](size_t i) { comparisons[i] = compare(pairs[i]); });

  const Meanings meanings(request, comparisons);
  std::vector<Confusion> confusions(pairs.size());
  int64_t classes = meanings.classes().count;
  for (size_t i = 0; i < pairs.size(); ++i) {
    for (const auto& [marks, count] : comparisons[i].pixels) {
      const int64_t label = meanings.of(marks.first, pairs[i].label, /*is_prediction=*/false);
      if (label == kIgnored) continue;
      const int64_t predicted = meanings.of(marks.second, pairs[i].prediction, /*is_prediction=*/true);
      confusions[i][{label, predicted == kIgnored ? -1 : predicted}] += count;
      classes = std::max({classes, label + 1, predicted == kIgnored ? 0 : predicted + 1});
    }
  }
  if (classes == 0) bad_input("all pixels of the labels in {} are ignored", request.labels.string());

  const at::Tensor overlaps = at::zeros({std::ssize(pairs), 3, classes}, at::kDouble);
  Confusion total;
  std::map<std::string, Json> cases;
  for (int64_t i = 0; i < std::ssize(pairs); ++i) {
    auto counts = overlaps.accessor<double, 3>()[i];
    for (const auto& [cell, count] : confusions[i]) {
      total[cell] += count;
      if (cell.first == cell.second) counts[0][cell.first] += static_cast<double>(count);
      counts[1][cell.first] += static_cast<double>(count);
      if (cell.second >= 0) counts[2][cell.second] += static_cast<double>(count);
    }
    (cases[pairs[i].name] = score_overlaps(overlaps[i], "skip")).erase("absent_classes");
  }
  std::vector<std::string> names = meanings.classes().names;
  while (std::ssize(names) < classes) names.push_back(std::to_string(names.size()));
  warn_of_mismatch(overlaps.sum(0), names, request.log);
  Json scores = {{"samples", pairs.size()}, {"class_names", names}};
  scores.update(score_overlaps(overlaps.sum(0), "skip"));
  Json& details = scores[kScoreDetails] = describe_images(overlaps, total);
  name_worst(details, pairs);
  details["cases"] = object_of(std::move(cases));
  return scores;
}

}  // namespace

// The other families draw a PNG picture beside each prediction, so this one comes last.
FileScorer file_scorer() {
  return {[](const Path& file, bool /*is_alone*/) { return is_named_like_an_image(file); },
          /*precedence=*/0,
          {{"classes", "A table of the classes with their values or colours in the labels, as for trainer pack"},
           {"ignore", "Values, colours or class names of the labels to leave out, separated by commas"}},
          score};
}

}  // namespace lockstep::segmentation
