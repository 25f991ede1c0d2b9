#pragma once

// Reads a user's NIfTI files as one case.

#include <ATen/core/Tensor.h>

#include "lib/families/volume/orientation.h"
#include "lib/families/volume/plan.h"
#include "lib/formats/nifti.h"

namespace lockstep::volume {

struct CaseFiles {
  std::string name;
  std::vector<Path> images;  ///< One file with all channels, or one file for each channel.
  Path labels;               ///< May be empty.
};

struct Scan {
  at::Tensor image;   ///< float32 [channels, z, y, x]
  at::Tensor labels;  ///< int8 [z, y, x]; zeros if the case has no labels.
  Spacing spacing{};
  NiftiHeader header;  ///< Of the first channel's file.
  Turn turn;           ///< What has been done to that file's order of voxels.
};

/// Throws an InputError if a file is missing.
void require_channels(const CaseFiles& files, const Plan& plan);

/// Brings all files into the order of the first, and then into RAS if the plan says so. Whatever does not fit the
/// plan's channels and labels is an InputError that names the case.
Scan read_scan(const CaseFiles& files, const Plan& plan);

/// Returns the paths NAME_0000, NAME_0001 and so on, as nnU-Net names a case's channels.
std::vector<Path> numbered_channels(const Path& folder, const std::string& name, const std::string& extension,
                                    size_t channels);

struct BratsNaming {
  int year;
  std::array<std::string_view, 4> channels;  ///< FLAIR, T1, T1 with contrast, and T2.
  std::string_view labels;
};
inline constexpr std::array kBratsNamings{BratsNaming{2021, {"_flair", "_t1", "_t1ce", "_t2"}, "_seg"},
                                          BratsNaming{2023, {"-t2f", "-t1n", "-t1c", "-t2w"}, "-seg"}};

/// Returns the BraTS case that a file belongs to, or nothing if the file's name does not follow `naming`.
std::optional<CaseFiles> brats_case(const Path& file, const BratsNaming& naming);

/// Returns the case that a NIfTI file belongs to, by BraTS's or nnU-Net's naming; any other file is a case by itself.
/// BraTS files are put in the order of `channels`, by the channels' names.
CaseFiles case_of(const Path& file, const std::vector<Channel>& channels);

}  // namespace lockstep::volume
