#include "proxy/wire/content/judged_body.hpp"

#include <algorithm>

#include <boost/json/parse.hpp>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// In valid JSON, each colon outside a string follows a key.
std::size_t written_json_keys(std::string_view text) {
  std::size_t keys = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      quoted = !quoted;
    } else if (text[at] == ':' && !quoted) {
      ++keys;
    }
  }
  return keys;
}

std::size_t kept_json_keys(const json::value& root) {
  std::size_t keys = 0;
  std::vector<const json::value*> unseen{&root};
  while (!unseen.empty()) {
    const json::value& value = *unseen.back();
    unseen.pop_back();
    if (const auto* object = value.if_object()) {
      keys += object->size();
      for (const auto& member : *object) unseen.push_back(&member.value());
    } else if (const auto* array = value.if_array()) {
      for (const auto& item : *array) {
        if (item.is_structured()) unseen.push_back(&item);
      }
    }
  }
  return keys;
}

bool could_be_taken_for(std::string_view key, std::string_view name) {
  // Unicode folds some letters to ASCII, and C strings end at NUL.
  if (std::ranges::any_of(key, [](unsigned char c) { return c < ' ' || c > '~'; })) return true;
  std::string letters(key);
  std::erase_if(letters, [](char c) { return !is_alnum(c); });
  return equals_ignoring_case(letters, name);
}

}  // namespace

Verdict<std::string> sole_media_type(const Fields& fields) {
  const auto value = to_lower(fields.find("content-type").value_or(""));
  if (fields.count("content-type") > 1 || value.contains(',')) {
    return refuse(Reason::bad_request, "it has more than one Content-Type");
  }
  const auto parts = split(value, ';');
  for (std::size_t at = 1; at < parts.size(); ++at) {
    const auto parameter = trim(parts[at]);
    if (!parameter.empty() && parameter != "charset=utf-8" && parameter != "charset=\"utf-8\"") {
      return refuse(Reason::bad_request, "its Content-Type has a parameter besides charset=utf-8");
    }
  }
  return std::string(trim(parts.front()));
}

Verdict<> check_plain_body(const Fields& fields, std::string_view media_type) {
  for (const auto coding : fields.items("content-encoding")) {
    if (!equals_ignoring_case(coding, "identity")) {
      return refuse(Reason::bad_request,
                    "its body is compressed; send it without Content-Encoding");
    }
  }
  auto given = sole_media_type(fields);
  if (!given) return pass(given);
  if (*given != media_type) {
    return refuse(Reason::bad_request, "its Content-Type is not {}", media_type);
  }
  return {};
}

Verdict<json::value> parse_unambiguous_json(std::string_view text) {
  json::parse_options options;
  options.max_depth = limits::nesting;
  json::error_code error;
  auto value = json::parse(text, error, {}, options);
  if (error) return refuse(Reason::bad_request, "its JSON is not valid: {}", error.message());
  if (kept_json_keys(value) != written_json_keys(text)) {
    return refuse(Reason::bad_request, "its JSON has a key twice in one object");
  }
  return value;
}

Verdict<const json::value*> sole_member(const json::object& object, std::string_view name) {
  const json::value* found = nullptr;
  for (const auto& member : object) {
    const std::string_view key = member.key();
    if (key == name) {
      found = &member.value();
    } else if (could_be_taken_for(key, name)) {
      return refuse(Reason::bad_request, "its JSON has a key that could be taken for `{}`", name);
    }
  }
  return found;
}

}  // namespace postern
