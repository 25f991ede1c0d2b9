#include "lib/families/fields/entry.h"

#include "lib/families/fields/family.h"
#include "lib/family/make_entry.h"

namespace lockstep::fields {

FamilyEntry entry() {
  FamilyEntry family = make_family_entry<Fields>();
  family.scorer = file_scorer();
  return family;
}

}  // namespace lockstep::fields
