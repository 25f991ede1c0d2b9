#pragma once

namespace lockstep {

const char* version();

/// The git commit that was built, with "-dirty" for a changed checkout, or "unknown".
const char* commit();

}  // namespace lockstep
