#pragma once

#include "lib/family/entry.h"

namespace lockstep::classification {

FamilyEntry entry();

}  // namespace lockstep::classification
