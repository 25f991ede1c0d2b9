#pragma once

// The pieces that the report's pages are made of. An argument is HTML unless it is said to be escaped.

#include "lib/report/chart.h"
#include "lib/report/run_record.h"

namespace lockstep::html {

using Row = std::vector<std::string>;  ///< The HTML of each cell.

/// The beginning of a page, with its style. The title is escaped.
std::string head(const std::string& title);
/// Is empty if `body` is.
std::string section(const char* title, const std::string& body);

/// Formats a number, and escapes text.
std::string cell(const Json& value);
std::string bar(const std::string& markup, double share);
/// The first row is the heading. Without other rows, the result is empty. `style` is a CSS class.
std::string table(const std::vector<Row>& rows, const char* style = "");
std::string figures(const std::vector<RunRecord::Picture>& pictures);

}  // namespace lockstep::html
