#include "lib/families/segmentation/entry.h"

#include "lib/families/segmentation/family.h"
#include "lib/family/make_entry.h"

namespace lockstep::segmentation {

FamilyEntry entry() { return make_family_entry<Segmentation>(); }

}  // namespace lockstep::segmentation
