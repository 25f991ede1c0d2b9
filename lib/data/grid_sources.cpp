#include "lib/data/grid_sources.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <regex>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"

namespace lockstep::grids {
namespace {

struct FileSplit {
  std::string name;  ///< It is empty if no part of the path names a split.
  bool is_by_file_name = false;
};

/// A folder with the name of a split decides, or else such a word in the file's name.
FileSplit split_of(const Path& relative) {
  FileSplit split;
  for (const Path& folder : relative.parent_path()) split.name = split_named(folder).value_or(split.name);
  if (!split.name.empty()) return split;
  static const std::regex kWord("[A-Za-z]+");
  const std::string stem = relative.stem();
  for (auto word = std::sregex_iterator(stem.begin(), stem.end(), kWord); word != std::sregex_iterator(); ++word)
    split.name = split_named(word->str()).value_or(split.name);
  return {split.name, true};
}

/// What the listing needs to know of a block.
Json outline(const Block& block) {
  Json channels = Json::array();
  for (const Variable& variable : block.variables) channels.push_back({variable.channels(), variable.is_field()});
  return {{"samples", block.samples}, {"steps", block.steps},         {"grid", block.grid},  {"channels", channels},
          {"times", block.times},     {"has_dates", block.has_dates}, {"group", block.group}};
}

struct ListedBlock {
  size_t file;
  size_t block;
  int64_t samples;
  int64_t steps;
  std::vector<double> times;
  bool can_continue;  ///< Only dates can show that one file continues another.
};

/// Cuts the blocks at the gaps in time, and joins those that continue each other.
std::vector<Run> make_runs(std::vector<ListedBlock> blocks, double interval, bool is_series, int64_t& trajectories) {
  if (std::ranges::all_of(blocks, &ListedBlock::can_continue))
    std::ranges::stable_sort(blocks, {}, [](const ListedBlock& block) { return block.times[0]; });
  std::vector<Run> runs;
  const ListedBlock* before = nullptr;
  for (const ListedBlock& block : blocks) {
    std::vector<int64_t> starts{0};
    for (int64_t step = 1; is_series && step < std::ssize(block.times); ++step) {
      if (!follows_evenly(block.times[step - 1], block.times[step], interval)) starts.push_back(step);
    }
    starts.push_back(block.steps);
    const bool continues = before != nullptr && before->can_continue && block.can_continue &&
                           follows_evenly(before->times.back(), block.times[0], interval);
    for (int64_t sample = 0; sample < block.samples; ++sample) {
      for (size_t i = 0; i + 1 < starts.size(); ++i) {
        const int64_t position = continues && i == 0 ? runs.back().position + runs.back().steps : 0;
        if (position == 0) ++trajectories;
        runs.push_back({block.file, block.block, sample, starts[i], starts[i + 1] - starts[i], trajectories, position});
      }
    }
    before = &block;
  }
  return runs;
}

/// Moves the first or last share of `train` to the result: whole trajectories, or time steps if there are too few.
std::vector<Run> hold_out(std::vector<Run>& train, double share, bool from_start, int64_t& trajectories) {
  const int64_t count = train.back().trajectory - train.front().trajectory + 1;
  const bool by_trajectory = share * static_cast<double>(count) >= 1;
  const int64_t total = by_trajectory ? count
                                      : std::transform_reduce(train.begin(), train.end(), int64_t{0}, std::plus(),
                                                              std::mem_fn(&Run::steps));
  const int64_t held = std::llround(share * static_cast<double>(total));
  if (held < 1 || held >= total)
    bad_input("a share of {} of {} leaves no validation or no training samples", share,
              format_count(total, "time step"));
  const int64_t cut = from_start ? held : total - held;
  std::array<std::vector<Run>, 2> sides;
  int64_t steps_before = 0;
  for (const Run& run : train) {
    const int64_t early = by_trajectory ? (run.trajectory - train.front().trajectory < cut ? run.steps : 0)
                                        : std::clamp<int64_t>(cut - steps_before, 0, run.steps);
    steps_before += run.steps;
    if (early > 0) sides[0].emplace_back(run).steps = early;
    if (early < run.steps)
      sides[1].push_back({run.file, run.block, run.sample, run.first_step + early, run.steps - early,
                          run.trajectory + trajectories, run.position + early});
  }
  trajectories *= 2;
  train = sides[from_start ? 1 : 0];
  return sides[from_start ? 0 : 1];
}

void hold_out_as_requested(const ImportRequest& request, std::map<std::string, std::vector<Run>>& splits,
                           int64_t& trajectories) {
  for (const std::string flag : {"val-first", "val-last"}) {
    const auto text = request.option(flag);
    if (!text) continue;
    const double share = parse_real(*text).value_or(0);
    if (share <= 0 || share >= 1) bad_input("--{} is '{}', but must be a number between 0 and 1", flag, *text);
    if (!splits.contains("train") || splits.contains("val") || request.as_one_split)
      bad_input("--{} needs a source with a split train and no split val, and cannot go with --split", flag);
    std::vector<Run> held = hold_out(splits.at("train"), share, flag == "val-first", trajectories);
    splits["val"] = std::move(held);
  }
}

double usual_interval_of(const std::vector<ListedBlock>& blocks) {
  std::vector<double> within;
  std::vector<double> dates;
  for (const ListedBlock& block : blocks) {
    within.insert(within.end(), block.times.begin(), block.times.end());
    within.push_back(NAN);
    if (block.can_continue) dates.push_back(block.times[0]);
  }
  std::ranges::sort(dates);
  const double interval = usual_interval(within);
  return interval > 0 ? interval : usual_interval(dates);
}

}  // namespace

std::map<std::string, std::string> hold_out_flags() {
  return {{"val-first", "Share of the trajectories or samples, from the start, that become the split val"},
          {"val-last",
           "Share of the trajectories or samples, at the end, that become the split val; of a single trajectory, that "
           "share of its time steps"}};
}

std::vector<Path> list_array_files(const Path& source) {
  if (!is_directory(source)) return {source};
  std::vector<Path> files;
  for (const Path& name : list_files(source)) {
    if (is_named_like_arrays(name)) files.push_back(source / name);
  }
  if (files.empty())
    bad_input("{} has no netCDF-4 or HDF5 files, whose names end in .nc, .h5 or .hdf5", source.string());
  return files;
}

GridSource::GridSource(const ImportRequest& request, Choice choice)
    : folder_(is_directory(request.source) ? request.source : request.source.parent_path()),
      choice_(std::move(choice)) {
  const std::vector<Path> all = list_array_files(request.source);
  const auto split_of_file = [&](const Path& file) { return split_of(file.lexically_relative(folder_)); };
  const bool names_train =
      std::ranges::any_of(all, [&](const Path& file) { return split_of_file(file).name == "train"; });
  for (const Path& file : all) {
    if (names_train && !request.as_one_split && split_of_file(file).name.empty()) {
      note_warning(
          "file of no split", file,
          "left out, because neither its name nor a folder names a split; pack it with --split NAME if you need it");
    } else {
      files_.push_back(file);
    }
  }
  const std::vector<Json> outlines = request.survey(std::ssize(files_), 0, [&](int64_t i) {
    Json blocks = Json::array();
    try {
      const GridFile file(files_[i], choice_);
      for (const Block& block : file.blocks) blocks.push_back(outline(block));
    } catch (const InputError& error) {
      if (!request.skips_bad || files_.size() == 1) throw;
      request.log.warn("left out a file: {}", error.what());
    }
    return blocks;
  });

  std::map<std::string, std::vector<ListedBlock>> listed;
  const auto outline_of = [&](const ListedBlock& block) -> const Json& { return outlines[block.file][block.block]; };
  for (size_t file = 0; file < files_.size(); ++file) {
    auto [split, is_by_file_name] = split_of_file(files_[file]);
    if (split.empty() || request.as_one_split) split = "train";
    for (size_t number = 0; const Json& block : outlines[file]) {
      if (listed.contains(split) && outline_of(listed[split][0])["grid"] != block["grid"] && is_by_file_name &&
          number == 0 && split != "train") {
        request.log.info("{0} has another grid than the split {1}, so it becomes the split {2}", files_[file].string(),
                         split, files_[file].stem().string());
        split = files_[file].stem();
      }
      std::vector<ListedBlock>& blocks = listed[split];
      blocks.push_back({file, number++, block["samples"], block["steps"], block["times"],
                        block["has_dates"] && block["samples"] == 1 && outlines[file].size() == 1});
      for (const auto& [key, first] : {std::pair("grid", blocks[0]), {"channels", listed.begin()->second[0]}}) {
        if (outline_of(first)[key] != block[key])
          bad_input("the variables of {} and {} differ in their {}; pack them separately, or give the axes with --axes",
                    files_[first.file].string(), files_[file].string(), key);
      }
      if (choice_.needs_time && !std::ranges::is_sorted(blocks.back().times))
        bad_input("{}: the time coordinate does not rise from step to step; sort the file by time",
                  files_[file].string());
    }
  }
  if (listed.empty()) bad_input("no file of {} can be read", request.source.string());

  interval = usual_interval_of(listed.contains("train") ? listed["train"] : listed.begin()->second);
  int64_t trajectories = 0;
  for (auto& [name, blocks] : listed)
    splits[name] = make_runs(std::move(blocks), interval, choice_.needs_time, trajectories);
  hold_out_as_requested(request, splits, trajectories);
}

std::shared_ptr<const GridFile> GridSource::open(size_t file) const {
  return open_files_.get(file, [&] { return std::make_shared<GridFile>(files_[file], choice_); });
}

std::string GridSource::name_of(const Run& run, const Block& block, int64_t step) const {
  std::string name = files_[run.file].lexically_relative(folder_);
  if (!block.group.empty()) name += ", " + block.group.substr(0, block.group.size() - 1);
  if (block.samples > 1) name += fmt::format(", sample {}", run.sample);
  return block.steps > 1 ? fmt::format("{}, step {}", name, run.first_step + step) : name;
}

}  // namespace lockstep::grids
