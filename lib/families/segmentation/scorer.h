#pragma once

#include "lib/family/file_scorer.h"

namespace lockstep::segmentation {

FileScorer file_scorer();

}  // namespace lockstep::segmentation
