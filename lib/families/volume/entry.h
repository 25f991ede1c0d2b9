#pragma once

#include "lib/train/family_entry.h"

namespace lockstep::volume {

FamilyEntry entry();

}  // namespace lockstep::volume
