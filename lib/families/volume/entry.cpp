#include "lib/families/volume/entry.h"

#include "lib/families/volume/family.h"
#include "lib/families/volume/scorer.h"
#include "lib/family/make_entry.h"

namespace lockstep::volume {

FamilyEntry entry() {
  FamilyEntry family = make_family_entry<Volume>();
  family.scorer = file_scorer();
  return family;
}

}  // namespace lockstep::volume
