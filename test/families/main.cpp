// The trainer with families that exist only for the tests.

#include <array>

#include "app/command.h"
#include "app/run.h"
#include "test/families/families.h"

namespace {

/// `test_trainer inspect-each FILE JSON ...` runs `trainer inspect FILE --json JSON` for each pair in one process,
/// because starting a process takes far longer than reading a file.
int inspect_each(std::span<char*> pairs) {
  return lockstep::run_on_all_ranks([&](lockstep::World& world) {
    lockstep::Log log(/*speaks=*/true);
    const lockstep::Command inspect = lockstep::inspect_command();
    for (size_t i = 0; i + 1 < pairs.size(); i += 2)
      inspect.run(inspect.parse({pairs[i], "--json", pairs[i + 1]}), {{}, world, log});
    return lockstep::ExitStatus::finished;
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "inspect-each") return inspect_each({argv + 2, argv + argc});
  const std::array families{lockstep::test::traced_classification(),
                            lockstep::test::traced_segmentation(),
                            lockstep::test::traced_points(),
                            lockstep::test::traced_volume(),
                            lockstep::test::traced_forecasting(),
                            lockstep::test::ragged(),
                            lockstep::test::faulty(),
                            lockstep::test::torch_layers()};
  lockstep::exit_quickly(lockstep::run(argc, argv, families));
}
