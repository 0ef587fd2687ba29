#include "proxy/wire/method_override.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t max_override_name_bytes = 128;
constexpr std::size_t max_override_method_bytes = 18;  // shorter than any placeholder

// CGI gives `X_HTTP_Method` and `X-HTTP-Method` one name.
bool is_override_field(std::string_view name) {
  if (!name.starts_with('x') && !name.starts_with('X')) return false;
  auto plain = to_lower(name);
  std::ranges::replace(plain, '_', '-');
  return plain == "x-http-method-override" || plain == "x-http-method" ||
         plain == "x-method-override";
}

// PHP drops blanks before a name and reads `.` as `_`. `_method[]` is a list of them.
bool is_override_parameter(std::string_view encoded) {
  const auto decoded = to_lower(percent_decode(encoded));
  std::string_view name = decoded;
  name.remove_prefix(std::min(name.find_first_not_of(" +["), name.size()));
  name = name.substr(0, name.find_first_of(std::string_view("[]\0", 3)));
  return name == "_method" || name == ".method" || name == "_httpmethod" || name == "$httpmethod" ||
         is_override_field(name);
}

}  // namespace

std::vector<std::string> method_overrides(const RequestHead& head) {
  std::vector<std::string> methods;
  const auto add = [&](std::string_view list) {
    for (const auto item : split(list, ',')) {
      auto method = to_upper(trim(item));
      if (method.size() > max_override_method_bytes ||
          !std::ranges::all_of(method, [](char c) { return is_alnum(c) || c == '-'; })) {
        method = "OTHER";
      }
      if (!method.empty() && method != head.method && methods.size() <= limits::method_overrides &&
          std::ranges::find(methods, method) == methods.end()) {
        methods.push_back(std::move(method));
      }
    }
  };
  for (const auto& field : head.fields) {
    if (is_override_field(field.name)) add(field.value);
  }
  for (auto rest = std::string_view(head.target).substr(head.path().size()); !rest.empty();) {
    rest.remove_prefix(1);
    const auto parameter = rest.substr(0, rest.find_first_of("&;#"));
    rest.remove_prefix(parameter.size());
    const auto equals = parameter.find('=');
    if (equals != std::string_view::npos && is_override_parameter(parameter.substr(0, equals))) {
      add(percent_decode(parameter.substr(equals + 1)));
    }
  }
  return methods;
}

std::optional<FormOverrideSearch> FormOverrideSearch::for_request(const RequestHead& head) {
  if (!equals_ignoring_case(head.method, "POST") || !head.framing.has_body()) return std::nullopt;
  std::string types;
  for (const auto item : head.fields.items("content-type")) types += to_lower(item);
  const bool multipart = types.contains("multipart/");
  // Rack reads a body as an encoded form if it has no type, or parts without a boundary.
  const bool encoded = types.empty() || types.contains("x-www-form-urlencoded") ||
                       (multipart && !types.contains("boundary="));
  if (!encoded && !multipart) return std::nullopt;
  return FormOverrideSearch(encoded, multipart);
}

bool FormOverrideSearch::finds(std::string_view piece) {
  return (encoded_ && finds_encoded(piece)) || (multipart_ && finds_part(piece));
}

bool FormOverrideSearch::finds_encoded(std::string_view piece) {
  for (const char c : piece) {
    if (c == '&' || c == ';') {
      name_ = "";
    } else if (name_ && c == '=') {
      if (is_override_parameter(*name_)) return true;
      name_.reset();
    } else if (name_ && name_->size() < max_override_name_bytes) {
      *name_ += c;
      if (*name_ == " " || *name_ == "+" || *name_ == "%20") name_->clear();
    }
  }
  return false;
}

bool FormOverrideSearch::finds_part(std::string_view piece) {
  constexpr std::string_view wanted = "name=_method";
  for (const char c : piece) {
    if (c == '"' || c == '\'' || c == '\\' || c == ' ' || c == '\t') continue;
    if (recent_ == wanted && !is_alnum(c) && c != '_' && c != '.') return true;
    const bool goes_on = recent_.size() < wanted.size() && to_lower(c) == wanted[recent_.size()];
    if (!goes_on) recent_.clear();
    if (goes_on || to_lower(c) == wanted.front()) recent_ += to_lower(c);
  }
  return false;
}

}  // namespace postern
