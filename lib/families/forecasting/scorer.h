#pragma once

#include "lib/family/file_scorer.h"

namespace lockstep::forecasting {

FileScorer file_scorer();

}  // namespace lockstep::forecasting
