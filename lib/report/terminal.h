#pragma once

namespace lockstep {

/// The width of the terminal on which standard output ends up, or 0 if it goes to a file or a pipe.
int terminal_columns();

}  // namespace lockstep
