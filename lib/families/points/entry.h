#pragma once

#include "lib/train/family_entry.h"

namespace lockstep::points {

FamilyEntry entry();

}  // namespace lockstep::points
