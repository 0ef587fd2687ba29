// What the console's routes take and give. Only the page that is built in uses them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proxy/core/json.hpp"

namespace postern {

struct ConsoleProblem {
  int status;
  std::string message;
};

using ConsoleResult = std::expected<json::value, ConsoleProblem>;

inline std::unexpected<ConsoleProblem> console_problem(int status, std::string message) {
  return std::unexpected(ConsoleProblem{status, std::move(message)});
}

class ConsoleQuery {
 public:
  explicit ConsoleQuery(std::string_view target);

  std::vector<std::string> all(const std::string& key) const;
  // Empty if it is absent.
  std::string one(const std::string& key) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace postern
