#pragma once

#include "lib/family/entry.h"

namespace lockstep::volume {

FamilyEntry entry();

}  // namespace lockstep::volume
