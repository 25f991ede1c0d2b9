#include "lib/families/volume/scan.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/families/volume/arrays.h"

namespace lockstep::volume {
namespace {

std::string in_words(const Extent& size) { return fmt::format("{} x {} x {}", size[2], size[1], size[0]); }

/// Returns the turn that pairs a file's voxels with those of the case's first file, and warns if their headers
/// disagree.
Turn turn_to_match(const Path& file, const NiftiHeader& header, const CaseFiles& files, const NiftiHeader& first) {
  const bool have_places = header.affine() && first.affine();
  const Turn by_headers = have_places ? Turn::to_ras(header).then(Turn::to_ras(first).inverse()) : Turn();
  const bool fits_turned = by_headers.reorder(header.size()) == first.size();
  const bool fits_as_stored = header.size() == first.size();
  if (!fits_turned && !fits_as_stored)
    bad_input("{} has {} voxels, but {} has {}", file.string(), in_words(header.size()), files.images[0].string(),
              in_words(first.size()));
  if (!header.affine() && Turn::to_ras(first) != Turn())
    note_warning("file without orientation", "case " + files.name,
                 fmt::format("{} has neither an sform nor a qform, so it is taken to be stored like {} ({})",
                             file.string(), files.images[0].string(), axis_codes(first)));
  if (!have_places) return {};

  // Labels are often saved from an array with a default header. Such a header puts the volume somewhere else entirely,
  // and says nothing about its orientation.
  const Spacing spacing = first.spacing();
  double shortest_side = INFINITY;
  for (size_t axis = 0; axis < 3; ++axis)
    shortest_side = std::min(shortest_side, spacing[axis] * static_cast<double>(first.size()[axis]));
  const bool believes_header =
      fits_turned && (!fits_as_stored || millimetres_apart(first, header, by_headers) < shortest_side / 2);
  const Turn turn = believes_header ? by_headers : Turn();
  constexpr double kRoundingInVoxels = 0.1;
  if (const double apart = millimetres_apart(first, header, turn);
      apart > kRoundingInVoxels * std::ranges::min(spacing)) {
    note_warning("grids that disagree", "case " + files.name,
                 fmt::format("by their headers, the voxels of {} ({}) lie up to {:.3g} mm from those of {} ({}), but "
                             "they are paired one to one; check their overlay, as trainer pack --preview draws it, and "
                             "if the headers are "
                             "right, resample one file to the other's grid",
                             file.string(), axis_codes(header), apart, files.images[0].string(), axis_codes(first)));
  } else if (turn != Turn()) {
    note("files in two orientations", "case " + files.name,
         fmt::format("{} is stored as {}, and is turned to match {}, which is {}", file.string(), axis_codes(header),
                     files.images[0].string(), axis_codes(first)));
  }
  return turn;
}

/// Returns a view of the file's values as [channels, z, y, x], or a turned copy.
at::Tensor turned_values(Nifti& file, const Turn& turn) {
  const auto [z, y, x] = file.header.size();
  return turn.apply(at::from_blob(file.values.data(), {file.header.channels(), z, y, x}, at::kFloat));
}

Scan read_channels(const CaseFiles& files, int64_t channels) {
  Scan scan;
  const int64_t each = channels / std::ssize(files.images);
  for (int64_t done = 0; const Path& file : files.images) {
    Nifti part = read_nifti(file);
    if (done == 0) scan.header = part.header;
    const Turn turn = turn_to_match(file, part.header, files, scan.header);
    if (part.header.channels() != each)
      bad_input("{} has {}; expected {}", file.string(), format_count(part.header.channels(), "channel"), each);
    if (const auto count = std::ranges::count_if(part.values, [](float value) { return !std::isfinite(value); }))
      bad_input("{} has NaN or infinity in {}; replace them with a finite value, such as 0", file.string(),
                format_count(count, "voxel"));
    const auto [z, y, x] = scan.header.size();
    if (done == 0) scan.image = at::empty({channels, z, y, x}, at::kFloat);
    scan.image.narrow(0, done, each).copy_(turned_values(part, turn));
    done += each;
  }
  scan.spacing = scan.header.spacing();
  return scan;
}

void read_labels(const CaseFiles& files, const Labels& known, Scan& scan) {
  Nifti given = read_nifti(files.labels);
  const at::Tensor values = turned_values(given, turn_to_match(files.labels, given.header, files, scan.header));
  if (given.header.channels() != 1)
    bad_input("{} has {} channels; a label file must have one", files.labels.string(), given.header.channels());
  float last = 0;
  int8_t label = 0;
  for (int8_t* out = scan.labels.data_ptr<int8_t>(); const float value : span_of<const float>(values)) {
    if (value != last) {
      // Some programs store labels as scaled integers, which come back not quite whole.
      const int64_t whole =
          std::abs(value - std::round(value)) < 1e-3 && std::abs(value) < 1e9 ? std::llround(value) : -2;
      const bool is_ignored = whole >= 0 && whole == known.ignored;
      if (!is_ignored && known.values.size() == kIgnored && (whole < 0 || whole >= kIgnored))
        bad_input("{} has the label {}, but labels must be whole numbers from 0 to {}", files.labels.string(), value,
                  kIgnored - 1);
      if (!is_ignored && !std::ranges::binary_search(known.values, whole))
        bad_input("{} has the label {}, but the data set's labels are {}", files.labels.string(), value, known.values);
      label = is_ignored ? kIgnored : static_cast<int8_t>(whole);
      last = value;
    }
    *out++ = label;
  }
}

void reorient(Scan& scan, const CaseFiles& files, const Plan& plan) {
  const std::string where = "case " + files.name;
  const Turn turn = Turn::to_ras(scan.header);
  if (!plan.is_in_ras) {
    if (turn != Turn())
      note_warning("not reoriented", where,
                   fmt::format("it is stored as {}, and is read in that order, because the training data was packed "
                               "without reorienting; it must be stored as the training scans were",
                               axis_codes(scan.header)));
    return;
  }
  if (!scan.header.affine())
    note_warning("no orientation", where, "its header has neither an sform nor a qform, so its axes are taken as RAS");
  if (turn == Turn()) return;
  note("reoriented", where, fmt::format("reoriented from {} to RAS", axis_codes(scan.header)));
  scan = {turn.apply(scan.image), turn.apply(scan.labels), turn.reorder(scan.spacing), scan.header, turn};
}

}  // namespace

void require_channels(const CaseFiles& files, const Plan& plan) {
  for (size_t i = 0; i < files.images.size(); ++i) {
    if (!exists(files.images[i]))
      bad_input("case {} lacks its channel {}: there is no {}", files.name, plan.channels.at(i).name,
                files.images[i].string());
  }
}

Scan read_scan(const CaseFiles& files, const Plan& plan) {
  return with_context("case " + files.name, [&] {
    Scan scan = read_channels(files, std::ssize(plan.channels));
    scan.labels = at::zeros(extent_of(scan.image), at::kChar);
    if (!files.labels.empty()) read_labels(files, plan.labels, scan);
    reorient(scan, files, plan);
    return scan;
  });
}

std::vector<Path> numbered_channels(const Path& folder, const std::string& name, const std::string& extension,
                                    size_t channels) {
  std::vector<Path> files(channels);
  for (size_t i = 0; i < channels; ++i) files[i] = folder / fmt::format("{}_{:04}{}", name, i, extension);
  return files;
}

std::optional<CaseFiles> brats_case(const Path& file, const BratsNaming& naming) {
  const std::string stem = nifti_stem(file);
  const auto is_suffix = [&](std::string_view suffix) { return stem.ends_with(suffix); };
  if (!is_suffix(naming.labels) && std::ranges::none_of(naming.channels, is_suffix)) return std::nullopt;
  CaseFiles files{stem.substr(0, stem.rfind(naming.labels[0]))};
  const auto named = [&](std::string_view suffix) {
    return file.parent_path() / fmt::format("{}{}{}", files.name, suffix, nifti_extension(file));
  };
  for (const std::string_view suffix : naming.channels) files.images.push_back(named(suffix));
  files.labels = named(naming.labels);
  return files;
}

CaseFiles case_of(const Path& file, const std::vector<Channel>& channels) {
  static const std::map<std::string, size_t> kInBrats{{"flair", 0}, {"t2f", 0}, {"t1", 1},   {"t1w", 1}, {"t1n", 1},
                                                      {"t1ce", 2},  {"t1c", 2}, {"t1gd", 2}, {"t2", 3},  {"t2w", 3}};
  for (const BratsNaming& naming : kBratsNamings) {
    const auto all = channels.size() == naming.channels.size() ? brats_case(file, naming) : std::nullopt;
    if (!all) continue;
    CaseFiles files{all->name};
    for (const Channel& channel : channels) {
      const auto place = kInBrats.find(to_lower(channel.name));
      if (place == kInBrats.end()) {
        bad_input("{} is named as in BraTS, which has no channel '{}'; name the files {}_0000 and so on", file.string(),
                  channel.name, all->name);
      }
      files.images.push_back(all->images[place->second]);
    }
    return files;
  }
  const std::string stem = nifti_stem(file);
  const std::string name = stem.substr(0, stem.rfind('_'));
  const std::vector<Path> numbered =
      numbered_channels(file.parent_path(), name, nifti_extension(file), channels.size());
  return std::ranges::count(numbered, file) > 0 ? CaseFiles{name, numbered} : CaseFiles{stem, {file}};
}

}  // namespace lockstep::volume
