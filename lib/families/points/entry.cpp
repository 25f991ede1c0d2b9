#include "lib/families/points/entry.h"

#include "lib/families/points/family.h"
#include "lib/families/points/scorer.h"
#include "lib/family/make_entry.h"

namespace lockstep::points {

FamilyEntry entry() {
  FamilyEntry family = make_family_entry<Points>();
  family.scorer = file_scorer();
  return family;
}

}  // namespace lockstep::points
