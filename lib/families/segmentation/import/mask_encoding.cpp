#include "lib/families/segmentation/import/mask_encoding.h"

#include <algorithm>

#include "lib/core/error.h"

namespace lockstep::segmentation {
namespace {

/// What some masks look like.
struct Looks {
  bool are_grey = true;          ///< They have no colour, and no nodata value but black.
  bool have_even_colour = true;  ///< Each has alpha, and one colour throughout.
  bool has_shape_in_alpha = false;
  int64_t black = 0;
  int64_t white = 0;
  int64_t between = 0;
  int64_t between_and_flat = 0;  ///< Pixels that equal their neighbours on the left and above, as those of a class do.
  int64_t between_and_bright = 0;
  double highest_alpha = 0;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Looks, are_grey, have_even_colour, has_shape_in_alpha, black, white, between,
                                 between_and_flat, between_and_bright, highest_alpha)

  void add(const Looks& other) {
    *this = {are_grey && other.are_grey,
             have_even_colour && other.have_even_colour,
             has_shape_in_alpha || other.has_shape_in_alpha,
             black + other.black,
             white + other.white,
             between + other.between,
             between_and_flat + other.between_and_flat,
             between_and_bright + other.between_and_bright,
             std::max(highest_alpha, other.highest_alpha)};
  }

  /// The grey levels of an edge cover the whole scale, and hardly ever fill an area.
  bool are_smoothed() const {
    return are_grey && white > 0 && between < black + white && 10 * between_and_flat < between &&
           5 * between_and_bright > between;
  }
  bool could_be_black_and_white() const { return are_grey && (between == 0 || are_smoothed()); }
};

/// A mask that cannot be read says nothing here. Its fault is reported when it is converted.
Looks look_at(const Path& path) try {
  const auto mask = open_raster(path);
  const RasterInfo& info = mask->info();
  if (info.format == RasterFormat::jpeg || info.bands > 4 || info.nodata.value_or(0) != 0)
    return {.are_grey = false, .have_even_colour = false};
  const bool has_alpha = info.bands % 2 == 0;
  const int colours = info.bands - (has_alpha ? 1 : 0);
  Looks looks{.have_even_colour = has_alpha};
  std::vector<uint8_t> bytes(info.row_bytes());
  std::vector<double> row(static_cast<size_t>(info.size.width) * info.bands);
  std::vector<double> above(row.size());
  std::vector<double> first;
  for (int y = 0; y < info.size.height && (looks.are_grey || looks.have_even_colour); ++y, row.swap(above)) {
    mask->read_row(bytes.data());
    for (size_t i = 0; i < row.size(); ++i) row[i] = sample_at(bytes.data(), i, info.type);
    if (y == 0) first.assign(row.begin(), row.begin() + info.bands);
    for (size_t i = 0; i < row.size(); i += info.bands) {
      const double level = row[i] == UINT16_MAX ? 255 : row[i];
      if ((colours == 3 && (row[i + 1] != row[i] || row[i + 2] != row[i])) || level != std::clamp(level, 0.0, 255.0))
        looks.are_grey = false;
      if (has_alpha) {
        if (!std::equal(&row[i], &row[i + colours], first.begin())) looks.have_even_colour = false;
        if (row[i + colours] != first.back()) looks.has_shape_in_alpha = true;
        looks.highest_alpha = std::max(looks.highest_alpha, row[i + colours]);
      }
      if (level == 0 || level == 255) {
        ++(level == 0 ? looks.black : looks.white);
        continue;
      }
      ++looks.between;
      if (level >= 128) ++looks.between_and_bright;
      if (i > 0 && level == row[i - info.bands] && level == above[i]) ++looks.between_and_flat;
    }
  }
  return looks;
} catch (const InputError&) {
  return {};
}

bool allows_two_classes(const ClassTable& table, const ImportRequest& request) {
  if (request.packed_train && request.packed_train->family == kFamilyName &&
      Classes::of(*request.packed_train).count > 2)
    return false;
  const bool gives_255_a_class = table.by_value.at(kIgnored) != kIgnored;
  return (table.classes.count == 0 || table.classes.count == 2) && table.by_value.contains(0) &&
         !request.option("ignore") &&
         (gives_255_a_class || (table.by_value.contains(1) && table.classes.colours.empty()));
}

}  // namespace

void find_mask_encoding(const std::vector<const Pair*>& pairs, const ImportRequest& request, ClassTable& table) {
  if (!allows_two_classes(table, request)) return;
  // One ordinary mask settles the question, so most data sets need not be read twice.
  constexpr int64_t kFirstLooks = 4;
  const int64_t count = std::ssize(pairs);
  Looks looks;
  for (int64_t i = 0; i < std::min(count, kFirstLooks); ++i) {
    looks.add(look_at(pairs[i * count / std::min(count, kFirstLooks)]->mask));
    if (!looks.could_be_black_and_white() && !looks.have_even_colour) return;
  }
  looks = {};
  // Before version 3.12, the JSON library's macro knows only its default type.
  const auto of_pair = [&](int64_t i) { return Json(nlohmann::json(look_at(pairs[i]->mask))); };
  for (const Json& each : request.survey(count, 0, of_pair)) looks.add(each);

  const bool gives_255_a_class = table.by_value.at(kIgnored) != kIgnored;
  if (looks.have_even_colour && looks.has_shape_in_alpha && looks.highest_alpha < 128) {
    table.encoding = ClassTable::Encoding::classes_in_alpha;
    request.log.warn(
        "only the alpha channel of the masks varies, so its values are taken as the class numbers; if that is wrong, "
        "save the masks with the classes as grey values");
  } else if (looks.have_even_colour && looks.has_shape_in_alpha) {
    table.encoding = ClassTable::Encoding::in_alpha;
    request.log.warn(
        "only the alpha channel of the masks varies, so opaque pixels are taken as the second class; if that is wrong, "
        "save the masks with the classes as grey values");
  } else if (looks.could_be_black_and_white() && looks.white > 0) {
    table.encoding = ClassTable::Encoding::black_and_white;
    if (looks.between > 0) {
      request.log.warn(
          "the masks are black and white with smoothed edges, so levels from 128 on are taken as white; to keep their "
          "edges exact, resize masks with nearest-neighbour interpolation");
    } else if (!gives_255_a_class) {
      request.log.info(
          "the masks have only the values 0 and 255, so 255 is taken as class 1; --ignore 255 would leave it out");
    }
  }
  if (table.encoding != ClassTable::Encoding::plain && !gives_255_a_class) table.by_value[255] = table.by_value.at(1);
}

}  // namespace lockstep::segmentation
