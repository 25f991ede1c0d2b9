#pragma once

#include "lib/family/file_scorer.h"

namespace lockstep::classification {

FileScorer file_scorer();

}  // namespace lockstep::classification
