#include "lib/families/classification/entry.h"

#include "lib/families/classification/family.h"
#include "lib/families/classification/reference.h"
#include "lib/families/classification/score/scorer.h"
#include "lib/family/make_entry.h"

namespace lockstep::classification {

FamilyEntry entry() {
  FamilyEntry family = make_family_entry<Classification>();
  family.translate = translate_reference;
  family.infer_settings = infer_settings;
  family.scorer = file_scorer();
  return family;
}

}  // namespace lockstep::classification
