#pragma once

#include "lib/train/family_entry.h"

namespace lockstep::forecasting {

FamilyEntry entry();

}  // namespace lockstep::forecasting
