// The trainer with families that exist only for the tests.

#include <array>

#include "app/run.h"
#include "test/families/families.h"

int main(int argc, char** argv) {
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
