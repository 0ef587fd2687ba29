#include "proxy/flow/http/redirects.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Clients escape a Location in their own ways, and most resolve its dot segments.
std::string digest_of_path(std::string_view path) {
  const std::string decoded = percent_decode(path);
  std::string resolved;
  bool ends_in_dots = false;
  for (const auto segment :
       split(std::string_view(decoded).substr(decoded.starts_with('/') ? 1 : 0), '/')) {
    ends_in_dots = segment == "." || segment == "..";
    if (segment == ".." && !resolved.empty()) resolved.erase(resolved.rfind('/'));
    if (!ends_in_dots) (resolved += '/') += segment;
  }
  if (ends_in_dots || resolved.empty()) resolved += '/';
  return sha256(resolved);
}

}  // namespace

std::optional<Link> redirect_of(const ResponseHead& reply, const Link& from) {
  if (reply.status / 100 != 3) return std::nullopt;
  const auto location = reply.fields.find("Location").value_or("");
  if (location.empty()) return std::nullopt;
  if (Url::split(location).scheme) return Link::parse(location);
  const auto* scheme = from.tls ? "https" : "http";
  if (location.starts_with("//")) return Link::parse(fmt::format("{}:{}", scheme, location));
  std::string_view base = from.path;
  if (!location.starts_with('?')) {
    base = base.substr(0, location.starts_with('/') ? 0 : base.rfind('/') + 1);
  }
  return Link::parse(
      fmt::format("{}://{}{}{}", scheme, from.destination.to_string(), base, location));
}

void Redirects::remember(const Link& target, std::vector<std::string> placeholders) {
  add({target.destination, digest_of_path(target.path), std::move(placeholders), Clock::now()});
}

void Redirects::add(Entry entry) {
  while (entries_.size() == limits::remembered_redirects ||
         !has_table_room(entries_.size() * entry_bytes)) {
    entries_.pop_front();
  }
  const auto place = std::ranges::upper_bound(entries_, entry.time, {}, &Entry::time);
  entries_.insert(place, std::move(entry));
}

std::vector<std::string> Redirects::placeholders_at(const Destination& destination,
                                                    std::string_view path) {
  while (!entries_.empty() && Clock::now() - entries_.front().time > limits::redirect_time) {
    entries_.pop_front();
  }
  std::vector<std::string> placeholders;
  std::string digest;
  for (const Entry& entry : entries_) {
    if (entry.destination != destination) continue;
    if (digest.empty()) digest = digest_of_path(path);
    if (entry.path_digest != digest) continue;
    for (const auto& placeholder : entry.placeholders) add_once(placeholders, placeholder);
  }
  return placeholders;
}

}  // namespace postern
