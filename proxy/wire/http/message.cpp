#include "proxy/wire/http/message.hpp"

#include <algorithm>

#include <boost/beast/http/status.hpp>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

auto named(std::string_view name) {
  return [name](const Field& field) {
    return field.name.size() == name.size() && equals_ignoring_case(field.name, name);
  };
}

// Calls `stop_at` with each item of each field of that name, until it returns true.
template <class Visitor>
bool visit_items(const Fields& fields, std::string_view name, Visitor stop_at) {
  for (const auto& field : fields) {
    if (!named(name)(field)) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      const auto [piece, after] = split_once(rest, ',');
      if (const auto item = trim(piece); !item.empty() && stop_at(item)) return true;
      rest = after;
    }
  }
  return false;
}

bool is_always_hop_by_hop(const Field& field) {
  constexpr std::string_view proxy = "proxy-";
  return named("connection")(field) || named("keep-alive")(field) || named("upgrade")(field) ||
         named("http2-settings")(field) ||
         equals_ignoring_case(std::string_view(field.name).substr(0, proxy.size()), proxy);
}

// Dropping one of these would change where the message goes or ends. TE has a rule of its own.
bool outranks_connection(const Field& field) {
  return named("host")(field) || named("content-length")(field) ||
         named("transfer-encoding")(field) || named("te")(field);
}

void strip_fields_named_by_connection(Fields& fields) {
  std::vector<std::string> listed;
  visit_items(fields, "connection", [&](std::string_view item) {
    if (!equals_ignoring_case(item, "keep-alive")) listed.push_back(to_lower(item));
    return false;
  });
  if (listed.empty()) return;
  std::ranges::sort(listed);
  fields.erase_if([&](const Field& field) {
    return std::ranges::binary_search(listed, to_lower(field.name)) && !outranks_connection(field);
  });
}

}  // namespace

void Fields::add(std::string_view name, std::string_view value) {
  fields_.push_back({std::string(name), std::string(value)});
}

void Fields::set(std::string_view name, std::string_view value) {
  const auto first = std::ranges::find_if(fields_, named(name));
  if (first == fields_.end()) {
    add(name, value);
    return;
  }
  first->value = value;
  fields_.erase(std::remove_if(first + 1, fields_.end(), named(first->name)), fields_.end());
}

void Fields::erase(std::string_view name) {
  if (!find(name)) return;
  const std::string copy(name);  // `name` may point into a field that is about to move
  erase_if(named(copy));
}

std::optional<std::string_view> Fields::find(std::string_view name) const {
  const auto first = std::ranges::find_if(fields_, named(name));
  if (first == fields_.end()) return std::nullopt;
  return first->value;
}

std::size_t Fields::count(std::string_view name) const {
  return static_cast<std::size_t>(std::ranges::count_if(fields_, named(name)));
}

std::vector<std::string_view> Fields::items(std::string_view name) const {
  std::vector<std::string_view> found;
  visit_items(*this, name, [&](std::string_view item) {
    found.push_back(item);
    return false;
  });
  return found;
}

bool Fields::has_item(std::string_view name, std::string_view item) const {
  return visit_items(*this, name,
                     [&](std::string_view other) { return equals_ignoring_case(item, other); });
}

std::string_view RequestHead::query() const {
  return split_once(target, '?').second;
}

std::string_view phrase_of(int status) {
  return boost::beast::http::obsolete_reason(static_cast<boost::beast::http::status>(status));
}

bool keeps_alive(HttpVersion version, const Fields& fields) {
  if (fields.has_item("connection", "close")) return false;
  return version != HttpVersion::http10 || fields.has_item("connection", "keep-alive");
}

void strip_hop_by_hop(Fields& fields) {
  strip_fields_named_by_connection(fields);
  fields.erase_if(is_always_hop_by_hop);
  if (fields.has_item("te", "trailers")) {
    fields.set("te", "trailers");
  } else {
    fields.erase("te");
  }
}

}  // namespace postern
