#include "proxy/core/names/url.hpp"

#include <algorithm>

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url_view.hpp>
#include <fmt/core.h>

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

namespace urls = boost::urls;

// People type much that RFC 3986 refuses. With all but the marks between the parts escaped,
// Boost.URL takes any text, and decoding a part gives it back as it was typed. Dots are escaped
// too, since 1.81 misreads a host that starts like an IPv4 address.
std::string escaped_but_for(const char* marks, std::string_view text) {
  return urls::encode(text, urls::unreserved_chars - '.' + marks);
}

}  // namespace

Url Url::split(std::string_view text, std::string_view login_ends) {
  Url url;
  // To RFC 3986, `host:443` has a scheme and `*://host` has none.
  if (const auto mark = text.find("://"); mark < text.find_first_of("/?#")) {
    url.scheme = text.substr(0, mark);
    text.remove_prefix(mark + 3);
  }
  if (const auto at = text.rfind('@', text.find_first_of(login_ends)); at != text.npos) {
    url.login = text.substr(0, at);
    text.remove_prefix(at + 1);
  }
  const auto escaped = "//" + escaped_but_for("/?", split_once(text, '#').first);
  const urls::url_view parts = urls::parse_relative_ref(escaped).value();
  url.authority = text.substr(0, parts.encoded_host().decoded_size());
  url.rest = text.substr(url.authority.size());
  url.path = url.rest.substr(0, parts.encoded_path().decoded_size());
  if (parts.has_query()) {
    url.query = url.rest.substr(url.path.size(), parts.encoded_query().decoded_size() + 1);
  }
  return url;
}

std::string Url::user() const {
  return percent_decode(split_once(login.value_or(""), ':').first);
}

std::string Url::password() const {
  return percent_decode(split_once(login.value_or(""), ':').second);
}

std::string Url::with_login(std::string_view user, std::string_view password) const {
  return fmt::format("{}://{}:{}@{}{}", scheme.value(), percent_encode(user),
                     percent_encode(password), authority, rest);
}

UrlQuery::UrlQuery(std::string_view text, char plus) {
  const auto decode = [plus](urls::pct_string_view part) {
    std::string typed = part.decode();
    std::ranges::replace(typed, '+', plus);
    return percent_decode(typed);
  };
  const auto escaped = '?' + escaped_but_for("&=", text);
  const urls::url_view parts = urls::parse_relative_ref(escaped).value();
  for (const auto pair : parts.encoded_params()) {
    if (pair.has_value) {
      parameters_.push_back({decode(pair.key), decode(pair.value)});
    } else if (!pair.key.empty()) {
      parameters_.push_back({decode(pair.key)});
    }
  }
}

bool UrlQuery::has(std::string_view name) const {
  return std::ranges::find(parameters_, name, &Parameter::name) != parameters_.end();
}

std::vector<std::string> UrlQuery::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const Parameter& parameter : parameters_) {
    if (parameter.name == name && parameter.value) values.push_back(*parameter.value);
  }
  return values;
}

std::string UrlQuery::one(std::string_view name) const {
  const auto values = all(name);
  return values.empty() ? std::string() : values.back();
}

}  // namespace postern
