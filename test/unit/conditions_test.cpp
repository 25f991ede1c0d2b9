#include "lib/core/error.h"
#include "lib/graph/run/numbers.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

TEST_CASE("conditions on sizes are evaluated as Python would") {
  const std::vector<int64_t> sizes{1, 3, 224, 225};
  for (const char* code : {"(batch.size()[2] % 32) == 0", "L['x'].size()[3] // 2 == 112", "-7 // 2 == -4",
                           "-7 % 3 == 2", "2 + 3 * 4 - 1 - 1 == 12", "-2 ** 2 == -4", "2 ** 3 ** 2 == 512",
                           "not 1 > 2 and 0 or 1", "max(1, 2, batch.size()[1]) == min(3, 9)",
                           "math.ceil(batch.size()[3] / 2) == 113", "math.trunc(0.5*float(batch.size()[3])) != 113"}) {
    INFO(code);
    CHECK(graph::holds(code, sizes));
    CHECK_FALSE(graph::holds(fmt::format("not ({})", code), sizes));
  }
  for (const std::string& code : std::vector<std::string>{"", "1 +", "batch.size()[4]", "open(1)", "1 1", "(1",
                                                          "int(1 / 0)", std::string(5000, '(')})
    CHECK_THROWS_AS(graph::holds(code, sizes), InputError);
}

}  // namespace
}  // namespace lockstep::test
