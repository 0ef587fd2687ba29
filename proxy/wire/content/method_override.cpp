#include "proxy/wire/content/method_override.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "proxy/core/encoding.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/lists.hpp"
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

std::unexpected<Refusal> unsearchable(std::string_view why) {
  return refuse(Reason::bad_request,
                "a rule limits the method here, and the body, which could override it, {}", why);
}

}  // namespace

std::vector<std::string> method_overrides(const RequestHead& head) {
  std::vector<std::string> methods;
  const auto add = [&](std::string_view list) {
    for (const auto item : split(list, ',')) {
      auto method = to_upper(trim(item));
      if (method.size() > max_override_method_bytes || !is_alnum_or("-", method)) method = "OTHER";
      if (!method.empty() && method != head.method && methods.size() <= limits::method_overrides) {
        add_once(methods, std::move(method));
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

std::optional<BodyOverrideSearch> BodyOverrideSearch::for_request(const RequestHead& head) {
  if (!equals_ignoring_case(head.method, "POST") || !head.framing.has_body()) return std::nullopt;
  std::string types;
  for (const auto item : head.fields.items("content-type")) types += to_lower(item);
  BodyOverrideSearch made;
  made.multipart_ = types.contains("multipart/");
  // Rack reads a body as an encoded form if it has no type, or parts without a boundary.
  made.encoded_ = types.empty() || types.contains("x-www-form-urlencoded") ||
                  (made.multipart_ && !types.contains("boundary="));
  // Laravel looks for these anywhere in the field.
  if (types.contains("/json") || types.contains("+json")) made.json_ = JsonKeys{};
  if (!made.encoded_ && !made.multipart_ && !made.json_) return std::nullopt;
  // What decodes a body goes by its type.
  if (!types.empty()) made.expect_coding(head.fields);
  std::erase_if(types, [](char c) { return !is_alnum(c); });
  if (types.contains("utf16") || types.contains("utf32") || types.contains("utf7")) {
    made.obstacle_ = "is not UTF-8";
  }
  return made;
}

void BodyOverrideSearch::expect_coding(const Fields& fields) {
  for (const auto coding : fields.items("content-encoding")) {
    if (equals_ignoring_case(coding, "identity")) continue;
    const auto format = Inflater::format_of(coding);
    // An origin that ignores the coding could find a field among the compressed bytes of a form.
    if (encoded_ || multipart_) {
      obstacle_ = "is a compressed form";
    } else if (inflater_ || !format) {
      obstacle_ = "is compressed with something other than gzip or deflate";
    } else {
      inflater_ = std::make_unique<Inflater>(*format);
    }
  }
}

Verdict<> BodyOverrideSearch::search(std::string_view piece) {
  if (!obstacle_.empty()) return unsearchable(obstacle_);
  if (!inflater_) return search_decoded(piece);
  inflatable_ += piece.size() * limits::inflation;
  std::array<char, 8 * limits::kib> room{};
  for (bool caught_up = true; !piece.empty() || !caught_up;) {
    const auto step = inflater_->step(piece, room);
    if (!step) return unsearchable("does not decode as its Content-Encoding says");
    if (step->output.size() > inflatable_) return unsearchable("is compressed too densely");
    inflatable_ -= step->output.size();
    if (auto clean = search_decoded(step->output); !clean) return clean;
    caught_up = step->caught_up;
  }
  return {};
}

Verdict<> BodyOverrideSearch::search_decoded(std::string_view piece) {
  if ((encoded_ && finds_encoded(piece)) || (multipart_ && finds_part(piece)) ||
      (json_ && json_->finds(piece))) {
    return refuse(Reason::not_allowed,
                  "a rule limits the method here, and `_method` in the body overrides it; send the "
                  "method itself");
  }
  return {};
}

bool BodyOverrideSearch::JsonKeys::finds(std::string_view piece) {
  for (const char c : piece) {
    if (quoted) {
      if (ends_override(c)) return true;
    } else if (c == '"') {
      quoted = true;
    } else if (c == '{' || c == '[') {
      if (depth++ == 0) in_object = c == '{';
      at_key = depth == 1 && in_object;
    } else if (c == '}' || c == ']') {
      if (depth > 0) --depth;
      at_key = false;
    } else if (c == ',') {
      at_key = depth == 1 && in_object;
    }
  }
  return false;
}

// Takes one byte of a string.
bool BodyOverrideSearch::JsonKeys::ends_override(char c) {
  if (c != '"' || escaped) {
    escaped = !escaped && c == '\\';
    if (at_key && key.size() < max_override_name_bytes) key += c;
    return false;
  }
  quoted = false;
  if (!std::exchange(at_key, false)) return false;
  const std::string written = std::exchange(key, {});
  if (!written.contains('\\')) return equals_ignoring_case(written, "_method");
  const auto name = parse_json('"' + written + '"');
  return name && name->is_string() && equals_ignoring_case(name->get_string().subview(), "_method");
}

bool BodyOverrideSearch::finds_encoded(std::string_view piece) {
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

bool BodyOverrideSearch::finds_part(std::string_view piece) {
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
