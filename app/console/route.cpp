#include "app/console/route.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {

ConsoleQuery::ConsoleQuery(std::string_view target) {
  const auto mark = target.find('?');
  if (mark == std::string_view::npos) return;
  std::string query(target.substr(mark + 1));
  std::ranges::replace(query, '+', ' ');
  for (const auto pair : split(query, '&')) {
    const auto equals = pair.find('=');
    if (equals == std::string_view::npos) continue;
    values_[percent_decode(pair.substr(0, equals))].push_back(
        percent_decode(pair.substr(equals + 1)));
  }
}

std::vector<std::string> ConsoleQuery::all(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::vector<std::string>() : found->second;
}

std::string ConsoleQuery::one(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::string() : found->second.back();
}

}  // namespace postern
