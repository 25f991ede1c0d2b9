#pragma once

#include "lib/family/file_scorer.h"

namespace lockstep::volume {

FileScorer file_scorer();

}  // namespace lockstep::volume
