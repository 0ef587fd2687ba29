#include "proxy/policy/parent_proxy.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ProxyScheme {
  std::string_view name;
  ParentProxy::Kind kind;
  std::uint16_t usual_port;
};

constexpr auto proxy_schemes = std::to_array<ProxyScheme>({
    {"http", ParentProxy::Kind::http, 80},
    {"https", ParentProxy::Kind::https, 443},
    {"socks5", ParentProxy::Kind::socks5, 1080},
    {"socks5h", ParentProxy::Kind::socks5, 1080},
    {"socks", ParentProxy::Kind::socks5, 1080},  // as GNOME and KDE spell it
});

bool is_usual_loopback(const Host& host) {
  const auto text = host.to_string();
  return text == "localhost" || text == "127.0.0.1" || text == "::1";
}

}  // namespace

Result<ParentProxy> ParentProxy::from_url(std::string_view text) {
  const Url url = Url::split(text, "");
  const auto scheme_name = to_lower(url.scheme.value_or("http"));
  const auto* scheme = std::ranges::find(proxy_schemes, scheme_name, &ProxyScheme::name);
  if (scheme == proxy_schemes.end()) {
    return fail("a proxy's URL starts with http://, https:// or socks5://");
  }
  auto named = Authority::parse(url.authority);
  if (!named || !url.is_bare()) {
    return fail("that is not a proxy's URL, such as http://proxy.corp.example:3128");
  }
  std::string password = url.password();
  if (url.user().empty() && !password.empty()) return fail("a proxy's password needs a user name");
  return ParentProxy{scheme->kind,
                     {std::move(named->host), named->port.value_or(scheme->usual_port)},
                     url.user(),
                     Secret::take(password)};
}

std::string ParentProxy::url_with_password() const {
  const auto scheme = std::ranges::find(proxy_schemes, kind, &ProxyScheme::kind)->name;
  const auto authority = address.to_string();
  return Url{.scheme = scheme, .authority = authority}.with_login(user, password.reveal());
}

bool ParentProxies::has_one_at(const Destination& destination) const {
  const auto is_there = [&destination](const std::optional<ParentProxy>& parent) {
    if (!parent || parent->address.port != destination.port) return false;
    return parent->address.host == destination.host ||
           (is_usual_loopback(parent->address.host) && is_usual_loopback(destination.host));
  };
  return is_there(for_plain_http) || is_there(for_the_rest);
}

Result<DirectPattern> DirectPattern::parse(std::string_view text) {
  DirectPattern pattern;
  pattern.text_ = text;
  if (text == "*") return pattern;
  if (auto range = Cidr::parse(text)) {
    pattern.range_ = *range;
    return pattern;
  }
  if (text.starts_with("*.")) text.remove_prefix(1);
  if (text.starts_with('.')) text.remove_prefix(1);
  auto named = Authority::parse(text);
  if (!named) return pass(named);
  pattern.authority_ = std::move(*named);
  return pattern;
}

bool DirectPattern::covers(const Destination& destination) const {
  const Host& host = destination.host;
  if (range_) return host.address() != nullptr && range_->contains(*host.address());
  if (!authority_) return true;
  if (authority_->port.value_or(destination.port) != destination.port) return false;
  return host == authority_->host ||
         (host.name() != nullptr && authority_->host.name() != nullptr &&
          host.to_string().ends_with("." + authority_->host.to_string()));
}

}  // namespace postern
