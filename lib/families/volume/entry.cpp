#include "lib/families/volume/entry.h"

#include "lib/families/volume/family.h"
#include "lib/family/make_entry.h"

namespace lockstep::volume {

FamilyEntry entry() { return make_family_entry<Volume>(); }

}  // namespace lockstep::volume
