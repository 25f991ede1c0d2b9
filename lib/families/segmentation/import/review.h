#pragma once

#include "lib/data/review.h"

namespace lockstep::segmentation {

Review review();

}  // namespace lockstep::segmentation
