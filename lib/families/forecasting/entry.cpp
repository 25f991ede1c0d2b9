#include "lib/families/forecasting/entry.h"

#include "lib/families/forecasting/family.h"
#include "lib/families/forecasting/reference.h"
#include "lib/families/forecasting/scorer.h"
#include "lib/family/make_entry.h"

namespace lockstep::forecasting {

FamilyEntry entry() {
  FamilyEntry made = make_family_entry<Forecasting>();
  made.translate = translate_reference;
  made.has_batch_norm = false;
  made.scorer = file_scorer();
  return made;
}

}  // namespace lockstep::forecasting
