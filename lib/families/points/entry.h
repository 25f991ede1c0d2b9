#pragma once

#include "lib/family/entry.h"

namespace lockstep::points {

FamilyEntry entry();

}  // namespace lockstep::points
