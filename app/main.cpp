#include <array>

#include "app/run.h"
#include "lib/families/classification/entry.h"
#include "lib/families/fields/entry.h"
#include "lib/families/forecasting/entry.h"
#include "lib/families/points/entry.h"
#include "lib/families/segmentation/entry.h"
#include "lib/families/volume/entry.h"

int main(int argc, char** argv) {
  const std::array families{lockstep::classification::entry(), lockstep::segmentation::entry(),
                            lockstep::points::entry(),         lockstep::volume::entry(),
                            lockstep::forecasting::entry(),    lockstep::fields::entry()};
  lockstep::exit_quickly(lockstep::run(argc, argv, families));
}
