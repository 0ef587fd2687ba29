// Where the secrets in a text are.
#pragma once

#include "sandbox-glue/secrets/private_key.hpp"

namespace postern::view {

struct FoundSecret {
  enum class Spelling { plain, percent, base64 };

  TextSpan span;
  Secret value;  // decoded
  Spelling spelling = Spelling::plain;
  std::string lead;  // what the base64 has before the value: `user:`
  std::optional<PemBody> pem;
  bool is_utf16 = false;

  std::string name;  // of its variable or setting, if it has one
  std::string host;  // if the text says where it goes: a URL's authority
  std::string header = "Authorization";
  std::string query;  // the parameter in which it goes instead
  bool for_http = true;
  // If the text says that it is a PostgreSQL password, and whose.
  struct Database {
    std::string server;  // with its port, unless that is the usual one
    std::string user;
    bool verifies = false;  // its file has an `sslmode` that needs a root certificate
  };
  std::optional<Database> database;
  std::string section;
  // Equal for two secrets only if the same readers would get them: it stands for the name, the
  // section, the host and whatever else the value holds.
  std::string context;

  // Another value, as this one is written.
  std::string written(std::string_view other) const;
};

// In the order of the text, and none overlaps another. Placeholders are found as the values that
// they stand for would be.
std::vector<FoundSecret> find_secrets(SecretFormat format, std::string_view text);

}  // namespace postern::view
