#pragma once

#include "lib/train/family_entry.h"

namespace lockstep::classification {

FamilyEntry entry();

}  // namespace lockstep::classification
