#include "app/output/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "proxy/core/files.hpp"

namespace postern {

int report(const Error& error, int status) {
  log_line(error.message);
  return status;
}

void warn(std::string_view message) {
  log_line(fmt::format("warning: {}", message));
}

int print_output(std::string_view text) {
  const auto written = write_all(STDOUT_FILENO, text);
  if (written) return 0;
  return report({"cannot write the output: " + written.error().message}, exit_failure);
}

int print_json(const json::value& value) {
  return print_output(write_json(value) + "\n");
}

std::string format_table(const Table& rows) {
  std::map<std::size_t, std::size_t> widths;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      text += fmt::format("{:{}}  ", row[column], widths[column]);
    }
    text += row.back() + "\n";
  }
  return text;
}

}  // namespace postern
