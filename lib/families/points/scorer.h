#pragma once

#include "lib/family/file_scorer.h"

namespace lockstep::points {

FileScorer file_scorer();

}  // namespace lockstep::points
