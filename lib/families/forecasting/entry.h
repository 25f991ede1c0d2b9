#pragma once

#include "lib/family/entry.h"

namespace lockstep::forecasting {

FamilyEntry entry();

}  // namespace lockstep::forecasting
