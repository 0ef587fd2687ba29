// The parts of a URL and of its query. Rules on paths, request targets and signatures each have a
// reading of their own, since theirs must agree with an origin's.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

// Any text has these parts. They are views of it, so nothing is decoded, tidied or checked, and
// each caller says what it takes.
struct Url {
  // `[SCHEME://][LOGIN@]AUTHORITY[REST]`. The login ends at the last `@` that none of `login_ends`
  // comes before: fewer of those let a password hold them unescaped.
  static Url split(std::string_view text, std::string_view login_ends = "/?#");

  // These two are decoded.
  std::string user() const;
  std::string password() const;
  // Whether a slash at most follows the authority.
  bool is_bare() const { return rest.empty() || rest == "/"; }
  // The whole of a URL that has a scheme, with this login in place of its own.
  std::string with_login(std::string_view user, std::string_view password) const;

  std::optional<std::string_view> scheme;
  std::optional<std::string_view> login;
  std::string_view authority;  // the host and any port
  std::string_view rest;       // the path, the query and the fragment
  std::string_view path;
  std::string_view query;  // with its `?`
};

// The decoded parameters of a query, or of a form in a body.
class UrlQuery {
 public:
  struct Parameter {
    std::string name;
    std::optional<std::string> value;  // none without a `=`
  };

  // `text` has no `?` before it. A `+` in it stands for `plus`.
  explicit UrlQuery(std::string_view text, char plus = ' ');

  const std::vector<Parameter>& parameters() const { return parameters_; }
  bool has(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;
  // The last value, or empty.
  std::string one(std::string_view name) const;

 private:
  std::vector<Parameter> parameters_;
};

}  // namespace postern
