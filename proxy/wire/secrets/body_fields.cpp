#include "proxy/wire/secrets/body_fields.hpp"

#include <boost/json/parse.hpp>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/wire/content/judged_body.hpp"

namespace postern {
namespace {

using BodyFields = std::vector<BodyField>;

std::unexpected<Refusal> too_many_body_fields() {
  return refuse(Reason::limit_exceeded, "its body has more than {} fields", limits::body_fields);
}

Verdict<BodyFields> read_form_fields(std::string_view body) {
  BodyFields fields;
  const auto add = [&](std::string_view pair, bool doubtful) {
    const auto [name, value] = split_once(pair, '=');
    fields.push_back({form_decode(name), form_decode(value),
                      static_cast<std::size_t>(value.data() - body.data()), value.size(),
                      doubtful});
  };
  for (auto rest = body; !rest.empty() && fields.size() <= limits::body_fields;) {
    const auto [pair, after] = split_once(rest, '&');
    rest = after;
    add(pair, false);
    for (auto more = split_once(pair, ';').second;
         !more.empty() && fields.size() <= limits::body_fields;
         more = split_once(more, ';').second) {
      add(split_once(more, ';').first, true);
    }
  }
  if (fields.size() > limits::body_fields) return too_many_body_fields();
  return fields;
}

std::string decoded_json_text(std::string_view written) {
  if (!written.starts_with('"')) return std::string(written == "null" ? "" : written);
  const auto parsed = parse_json(written);
  return parsed ? std::string(parsed->get_string().subview()) : std::string(written);
}

// Boost.JSON has found the text valid, but keeps neither positions nor repeated keys.
Verdict<BodyFields> locate_json_members(std::string_view body) {
  BodyFields fields;
  std::size_t depth = 0;
  std::size_t start = 0;  // of the key or the value that is being read
  std::optional<std::string_view> key;
  bool quoted = false;
  for (std::size_t at = 0; at < body.size(); ++at) {
    const char c = body[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (depth == 1 && (c == ':' || c == ',' || c == '}')) {
      const auto text = trim(body.substr(start, at - start));
      if (key) {
        if (fields.size() == limits::body_fields) return too_many_body_fields();
        fields.push_back({decoded_json_text(*key), decoded_json_text(text),
                          static_cast<std::size_t>(text.data() - body.data()), text.size()});
      }
      key = c == ':' ? std::optional(text) : std::nullopt;
      start = at + 1;
    }
    if ((c == '{' || c == '[') && ++depth == 1) start = at + 1;
    if (c == '}' || c == ']') --depth;
  }
  return fields;
}

}  // namespace

std::optional<BodyFormat> body_format_of(const Fields& fields) {
  for (const auto item : fields.items("Content-Type")) {
    const auto type = to_lower(trim(split_once(item, ';').first));
    if (type == "application/x-www-form-urlencoded") return BodyFormat::form;
    if (type == "application/json" || type.ends_with("+json")) return BodyFormat::json;
  }
  return std::nullopt;
}

Verdict<BodyFields> read_body_fields(const Fields& fields, std::string_view body) {
  const auto format = body_format_of(fields);
  if (!format || body.empty()) return BodyFields();
  auto type = sole_media_type(fields);
  if (!type) return pass(type);
  if (auto plain = check_plain_body(fields, *type); !plain) return pass(plain);
  if (format == BodyFormat::form) return read_form_fields(body);
  json::parse_options options;
  options.max_depth = limits::nesting;
  json::error_code error;
  const bool is_object = json::parse(body, error, {}, options).is_object();
  if (error) return refuse(Reason::bad_request, "its JSON is not valid: {}", error.message());
  return is_object ? locate_json_members(body) : BodyFields();
}

std::optional<std::string> encode_field_value(BodyFormat format, std::string_view value) {
  if (format == BodyFormat::form) return percent_encode(value);
  for (auto rest = value; !rest.empty();) {
    if (!take_code_point(rest)) return std::nullopt;
  }
  return write_json(json::string_view(value));
}

}  // namespace postern
