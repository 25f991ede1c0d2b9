#pragma once

// Brings any image file that we read into the forms that classification's transforms take.

#include "lib/data/depth.h"

namespace lockstep::classification {

/// Returns the bytes of an 8-bit JPEG or PNG file: the file's own if it is one, and otherwise its pixels as a PNG.
/// Errors are InputErrors that name the file.
Array read_as_jpeg_or_png(const Path& path, const Depth& depth);

/// Returns the pixels [H, W, bands] in a full depth.
Array read_at_full_depth(const Path& path, const Depth& depth);

}  // namespace lockstep::classification
