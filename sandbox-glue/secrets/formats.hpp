// The kinds of file that hold secrets, and the named values in each.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::view {

enum class SecretFormat {
  dotenv,
  npmrc,
  pypirc,
  git_config,
  settings,  // any other `name = value` or `name: value`
  netrc,
  pgpass,
  json,    // logins and service accounts
  text,    // has no names: private keys, lists of URLs
  opaque,  // all of it is the secret
};

// An editor's backup has the format of its original. It allocates nothing.
std::optional<SecretFormat> secret_format_of(std::string_view file_name);

struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::string_view in(std::string_view text) const { return text.substr(begin, end - begin); }
};

struct NamedValue {
  TextSpan span;  // without its quotes
  std::string_view name;
  std::string_view section;  // or the machine of a netrc
  char quote = 0;
  bool commented = false;
  bool in_prose = false;  // as in `# your token: see the dashboard`
  // Readers differ on where a quoted value ends, so the lines of a long one are read too.
  std::optional<std::size_t> outer;  // the index of that one
};

// In the order of the text, and views of it. Any text has a reading.
std::vector<NamedValue> named_values(SecretFormat format, std::string_view text);

// Without its escapes.
std::string text_of(const NamedValue& value, std::string_view text);

}  // namespace postern::view
