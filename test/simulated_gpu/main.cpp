// The trainer on a simulated GPU; streams.h says what that catches.

#include <array>
#include <cstdio>
#include <cstdlib>

#include "app/run.h"
#include "lib/families/classification/entry.h"
#include "lib/families/fields/entry.h"
#include "lib/families/forecasting/entry.h"
#include "lib/families/points/entry.h"
#include "lib/families/segmentation/entry.h"
#include "lib/families/volume/entry.h"
#include "test/families/families.h"
#include "test/simulated_gpu/streams.h"
#include "test/simulated_gpu/work.h"

int main(int argc, char** argv) {
  const std::array families{
      lockstep::classification::entry(), lockstep::segmentation::entry(), lockstep::points::entry(),
      lockstep::volume::entry(),         lockstep::forecasting::entry(),  lockstep::fields::entry(),
      lockstep::test::ragged(),          lockstep::test::faulty(),        lockstep::test::torch_layers()};
  const int status = lockstep::run(argc, argv, families);
  std::fputs(fmt::format("simulated GPU: {} stalls of the host, {} autotuned convolutions\n",
                         lockstep::simulation::host_stalls(), lockstep::simulation::work().autotuned_shapes.size())
                 .c_str(),
             stderr);
  std::fflush(nullptr);
  std::_Exit(status);  // As exit_quickly() does for CPUs; no profiler watches the simulation.
}
