#pragma once

#include "lib/train/family_entry.h"

namespace lockstep::segmentation {

FamilyEntry entry();

}  // namespace lockstep::segmentation
