#include "proxy/core/names/url.hpp"

#include <fmt/core.h>

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {
namespace {

void check_parts(std::string_view input, std::string_view login_ends) {
  const Url url = Url::split(input, login_ends);
  const auto joined =
      fmt::format("{}{}{}{}{}{}", url.scheme.value_or(""), url.scheme ? "://" : "",
                  url.login.value_or(""), url.login ? "@" : "", url.authority, url.rest);
  ensure(joined == input, "the parts make up the text");
  ensure(url.authority.find_first_of("/?#@") == input.npos, "the authority holds no other part");
  ensure(url.rest.empty() || url.rest.find_first_of("/?#") == 0, "the authority is whole");
  ensure(url.path == url.rest.substr(0, url.rest.find_first_of("?#")), "the path is as typed");
  ensure(url.query == split_once(url.rest, '#').first.substr(url.path.size()),
         "the query is as typed");
}

void check_login(std::string_view user, std::string_view password) {
  const auto text = Url::split("http://old@proxy.test:1/").with_login(user, password);
  const Url url = Url::split(text);
  ensure(url.user() == user && url.password() == password && url.authority == "proxy.test:1",
         "any login reads back, and changes no host");
}

void check_query(std::string_view input) {
  const UrlQuery query(input);
  auto parameter = query.parameters().begin();
  for (const auto pair : split(input, '&')) {
    if (pair.empty()) continue;
    const auto [name, value] = split_once(pair, '=');
    ensure(parameter != query.parameters().end() && parameter->name == form_decode(name) &&
               parameter->value.has_value() == pair.contains('=') &&
               parameter->value.value_or("") == form_decode(value),
           "each pair is one parameter, decoded once");
    ++parameter;
  }
  ensure(parameter == query.parameters().end(), "there are no other parameters");
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto* login_ends : {"/?#", "/", ""}) check_parts(input, login_ends);
  const auto [user, password] = split_once(input, '\n');
  check_login(user, password);
  check_query(input);
}

}  // namespace postern
