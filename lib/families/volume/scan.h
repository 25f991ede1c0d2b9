#pragma once

// A user's NIfTI files as one case.

#include <ATen/core/Tensor.h>

#include "lib/families/volume/plan.h"
#include "lib/formats/nifti.h"

namespace lockstep::volume {

struct CaseFiles {
  std::string name;
  std::vector<Path> images;  ///< One with all channels, or one for each.
  Path labels;               ///< May be empty.
};

struct Scan {
  at::Tensor image;   ///< float32 [channels, z, y, x]
  at::Tensor labels;  ///< int8 [z, y, x]; zeros if it has none.
  Spacing spacing{};
  NiftiHeader header;
};

/// Throws an InputError if a file is missing.
void require_channels(const CaseFiles& files, const Plan& plan);

/// Whatever does not fit the plan's channels and labels is an InputError that names the case.
Scan read_scan(const CaseFiles& files, const Plan& plan);

/// NAME_0000 and so on, as nnU-Net has them.
std::vector<Path> numbered_channels(const Path& folder, const std::string& name, const std::string& extension,
                                    size_t channels);

struct BratsNaming {
  int year;
  std::array<std::string_view, 4> channels;  ///< FLAIR, T1, T1 with contrast, and T2.
  std::string_view labels;
};
inline constexpr std::array kBratsNamings{BratsNaming{2021, {"_flair", "_t1", "_t1ce", "_t2"}, "_seg"},
                                          BratsNaming{2023, {"-t2f", "-t1n", "-t1c", "-t2w"}, "-seg"}};

/// The case of BraTS that a file belongs to, if it is named so.
std::optional<CaseFiles> brats_case(const Path& file, const BratsNaming& naming);

/// The case that a NIfTI file belongs to: by either of those namings, or else the file alone. Those of BraTS are put in
/// the order of `channels`, by their names.
CaseFiles case_of(const Path& file, const std::vector<Channel>& channels);

}  // namespace lockstep::volume
