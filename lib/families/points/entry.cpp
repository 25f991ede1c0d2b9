#include "lib/families/points/entry.h"

#include "lib/families/points/family.h"
#include "lib/family/make_entry.h"

namespace lockstep::points {

FamilyEntry entry() { return make_family_entry<Points>(); }

}  // namespace lockstep::points
