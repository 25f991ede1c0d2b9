#include "lib/families/segmentation/entry.h"

#include "lib/families/segmentation/family.h"
#include "lib/families/segmentation/scorer.h"
#include "lib/family/make_entry.h"

namespace lockstep::segmentation {

FamilyEntry entry() {
  FamilyEntry family = make_family_entry<Segmentation>();
  family.scorer = file_scorer();
  return family;
}

}  // namespace lockstep::segmentation
