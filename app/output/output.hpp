// What Postern prints, and the statuses that it exits with.
#pragma once

#include <string>
#include <vector>

#include "proxy/core/json.hpp"
#include "proxy/core/log_line.hpp"

namespace postern {

inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;
inline constexpr int exit_run_failure = 125;

// Prints `postern: MESSAGE` on stderr and gives `status` back.
int report(const Error& error, int status);
template <class... Args>
int report(int status, fmt::format_string<Args...> format, Args&&... args) {
  return report(fail(format, std::forward<Args>(args)...).error(), status);
}
// Prints `postern: warning: MESSAGE` on stderr.
void warn(std::string_view message);
// Writes to stdout at once. Gives 0, or `exit_failure` after saying why it could not.
int print_output(std::string_view text);
int print_json(const json::value& value);
using Table = std::vector<std::vector<std::string>>;
// Rows as lines, with their columns aligned.
std::string format_table(const Table& rows);

}  // namespace postern
