#include "sandbox-glue/agent/toml.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

// As for JSON.
constexpr std::size_t deepest_toml = 32;
// The library recurses once for each part of a dotted key, with no bound of its own.
constexpr std::ptrdiff_t most_dots_in_line = 1000;

Result<json::value> json_of_toml(const toml::node& node, std::size_t depth) {
  if (depth == deepest_toml) return fail("it is nested too deeply");
  if (const auto* table = node.as_table()) {
    json::object object;
    for (const auto& [key, child] : *table) {
      auto value = json_of_toml(child, depth + 1);
      if (!value) return value;
      object[key.str()] = std::move(*value);
    }
    return object;
  }
  if (const auto* items = node.as_array()) {
    json::array array;
    for (const auto& child : *items) {
      auto value = json_of_toml(child, depth + 1);
      if (!value) return value;
      array.push_back(std::move(*value));
    }
    return array;
  }
  if (const auto* text = node.as_string()) return json::value(json::string_view(text->get()));
  if (const auto* number = node.as_integer()) return json::value(number->get());
  if (const auto* truth = node.as_boolean()) return json::value(truth->get());
  if (const auto* number = node.as_floating_point()) {
    return std::isfinite(number->get()) ? json::value(number->get()) : json::value();
  }
  std::ostringstream text;
  text << toml::toml_formatter(node);
  return json::value(json::string_view(text.str()));
}

// Hands `add` the value as one of the library's.
template <class Add>
void with_toml_of(const json::value& value, Add add);

toml::table toml_table_of(const json::object& object) {
  toml::table table;
  for (const auto& entry : object) {
    with_toml_of(entry.value(), [&](auto made) {
      table.insert_or_assign(std::string_view(entry.key()), std::move(made));
    });
  }
  return table;
}

toml::array toml_array_of(const json::array& items) {
  toml::array array;
  for (const auto& item : items) {
    with_toml_of(item, [&array](auto made) { array.push_back(std::move(made)); });
  }
  return array;
}

template <class Add>
void with_toml_of(const json::value& value, Add add) {
  if (value.is_object()) add(toml_table_of(value.get_object()));
  if (value.is_array()) add(toml_array_of(value.get_array()));
  if (value.is_string()) add(std::string(value.get_string().subview()));
  if (value.is_bool()) add(value.get_bool());
  if (value.is_int64()) add(value.get_int64());
  if (value.is_double()) add(value.get_double());
}

}  // namespace

Result<json::value> parse_toml(std::string_view text) {
  for (const auto line : split(text, '\n')) {
    if (std::ranges::count(line, '.') > most_dots_in_line) return fail("a line is too long");
  }
  try {
    return json_of_toml(toml::parse(text), 0);
  } catch (const toml::parse_error& error) {
    // Its own words would quote the text, which may be a key.
    return fail("line {} is not valid TOML", error.source().begin.line);
  }
}

std::string write_toml(const json::object& document) {
  std::ostringstream text;
  const toml::table table = toml_table_of(document);
  text << toml::toml_formatter(table, toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace postern::view
