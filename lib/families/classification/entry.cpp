#include "lib/families/classification/entry.h"

#include "lib/families/classification/family.h"
#include "lib/train/loop.h"

namespace lockstep::classification {

FamilyEntry entry() { return make_family_entry<Classification>(); }

}  // namespace lockstep::classification
