#pragma once

#include "lib/report/run_record.h"
#include "lib/report/scaling.h"

namespace lockstep {

/// Returns the report as one self-contained HTML page without scripts. Names are escaped, so they cannot inject markup.
std::string make_page(const std::vector<RunRecord>& given, const std::vector<Scaling>& scalings);

struct Gallery {
  std::string title;
  std::vector<RunRecord::Picture> pictures;
};

/// Returns a page of the same kind that has only pictures.
std::string make_gallery_page(const std::string& title, const std::vector<Gallery>& galleries);

}  // namespace lockstep
