#pragma once

#include "lib/family/entry.h"

namespace lockstep::fields {

FamilyEntry entry();

}  // namespace lockstep::fields
