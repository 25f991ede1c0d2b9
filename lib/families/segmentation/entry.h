#pragma once

#include "lib/family/entry.h"

namespace lockstep::segmentation {

FamilyEntry entry();

}  // namespace lockstep::segmentation
