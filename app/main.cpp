#include <array>

#include "app/run.h"
#include "lib/families/classification/entry.h"

int main(int argc, char** argv) {
  const std::array families{lockstep::classification::entry()};
  return lockstep::run(argc, argv, families);
}
