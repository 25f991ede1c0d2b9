#include "lib/predict/listing.h"

#include <fmt/ranges.h>

#include <set>

#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/formats/unread_formats.h"
#include "lib/predict/fields.h"

namespace lockstep::predict {
namespace {

std::string join_paths(const std::vector<Path>& paths) {
  std::string bytes;
  for (const Path& path : paths) append_field(bytes, path.native());
  return bytes;
}

std::vector<Path> paths_in(std::string_view bytes) {
  const std::vector<std::string_view> fields = fields_in(bytes);
  return {fields.begin(), fields.end()};
}

/// A name from a packed split is the user's text, and must not lead out of the output folder.
Path as_relative_path(const std::string& name) {
  Path path;
  for (const Path& part : Path(name).relative_path()) {
    if (!part.empty() && part != "." && part != "..") path /= part;
  }
  return path.empty() ? "unnamed" : path;
}

class Lister {
 public:
  Lister(const std::optional<Path>& output_folder, const Predictor& predictor, bool skip_bad)
      : folder_(output_folder), predictor_(predictor), skip_bad_(skip_bad) {}

  void add_split(const Reader& split, size_t input) {
    const std::vector<std::string> case_names = list_case_names(split);
    for (int64_t index = 0; index < split.size(); ++index) {
      const std::string name = name_of_sample(split, index);
      const Path relative = as_relative_path(name);
      add({.name = name,
           .input = input,
           .index = index,
           .key = fmt::format("{} {}", input, index),
           .case_name = case_names[index]},
          relative, predictor_.outputs_of_packed(relative.filename()));
    }
  }

  /// Returns false if the file is of no kind that the family reads.
  bool add_file(const Path& file, const Path& relative, size_t input) try {
    PredictionFiles files = predictor_.files(file);
    if (files.inputs.empty()) return false;
    // A sample with a file for each channel is listed only once.
    if (files.inputs.size() > 1 && !first_channels_.insert(files.inputs[0]).second) return true;
    add({.name = files.inputs[0],
         .input = input,
         .key = fmt::format("{} {}", input, relative.native()),
         .files = std::move(files.inputs),
         .case_name = files.case_name.empty() ? file.string() : files.case_name},
        relative, files.outputs);
    return true;
  } catch (const InputError& error) {
    if (!skip_bad_) bad_input("{}; --skip-bad leaves out such inputs", error.what());
    if (std::ranges::count(listing.faults, error.what()) == 0) listing.faults.emplace_back(error.what());
    return true;
  }

  bool add_folder(const Path& folder, size_t input) {
    bool has_input = false;
    // The results of an earlier attempt are no inputs, even if their folder lies among the inputs.
    const Path results = folder_ ? relative(absolute(*folder_), absolute(folder)) : Path();
    for (const Path& name : list_files(folder)) {
      if (!results.empty() && name.native().starts_with(results.native() + '/')) continue;
      const Path file = folder / name;
      if (add_file(file, name, input)) {
        has_input = true;
      } else if (!note_unread_format(file)) {
        passed_over.push_back(file);
      }
    }
    return has_input;
  }

  Listing listing;
  std::vector<std::string> passed_over;

 private:
  void add(Item item, const Path& relative, const std::vector<std::string>& outputs) {
    for (size_t i = 0; folder_ && i < outputs.size(); ++i)
      item.outputs.push_back(*folder_ / relative.parent_path() / outputs[i]);
    listing.items.push_back(std::move(item));
  }

  const std::optional<Path>& folder_;
  const Predictor& predictor_;
  bool skip_bad_;
  std::set<Path> first_channels_;
};

}  // namespace

std::string Item::to_bytes() const {
  return join_fields(
      {name, std::to_string(input), std::to_string(index), key, join_paths(files), join_paths(outputs), case_name});
}

Item Item::from_bytes(std::string_view bytes) {
  const std::vector<std::string_view> fields = fields_in(bytes);
  return {std::string(fields.at(0)),
          static_cast<size_t>(parse_integer(fields.at(1)).value()),
          parse_integer(fields.at(2)).value(),
          std::string(fields.at(3)),
          paths_in(fields.at(4)),
          paths_in(fields.at(5)),
          std::string(fields.at(6))};
}

std::vector<std::string> list_case_names(const Reader& split) {
  const bool has_names = std::ranges::count(split.description().fields, "name", &Field::name) > 0;
  const std::string whose = has_names ? "" : " of " + split.content_hash();
  std::vector<std::string> names(split.size());
  for (int64_t index = 0; index < split.size(); ++index) names[index] = name_of_sample(split, index) + whose;
  return names;
}

Listing list_items(std::span<const Input> inputs, const std::optional<Path>& output_folder, const Predictor& predictor,
                   const std::string& family, bool skip_bad, Log& log) {
  Lister lister(output_folder, predictor, skip_bad);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Path& path = inputs[i].path;
    if (inputs[i].split) {
      lister.add_split(*inputs[i].split, i);
      continue;
    }
    if (!exists(path)) bad_input("{} does not exist", path.string());
    if (is_directory(path) ? lister.add_folder(path, i) : lister.add_file(path, path.filename(), i)) continue;
    refuse_unread_format(path);
    bad_input("{} is no input for a {} model, and holds none", path.string(), family);
  }
  if (const std::span passed = lister.passed_over; !passed.empty()) {
    constexpr size_t kMostShown = 20;
    log.info("passed over {} with an ending that a {} model does not read: {}{}",
             format_count(std::ssize(passed), "file"), family,
             fmt::join(passed.first(std::min(passed.size(), kMostShown)), ", "),
             passed.size() > kMostShown ? " and more" : "");
  }
  return std::move(lister.listing);
}

}  // namespace lockstep::predict
