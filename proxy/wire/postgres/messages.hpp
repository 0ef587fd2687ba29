// The typed messages of a PostgreSQL login, in both directions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"

namespace postern::postgres {

enum class Type : char {
  authentication = 'R',
  backend_key = 'K',
  error = 'E',
  negotiation = 'v',
  notice = 'N',
  parameter = 'S',
  password = 'p',  // and each SASL response
  ready = 'Z',
  terminate = 'X',
};

enum class Authentication : std::uint32_t {
  ok = 0,
  cleartext = 3,
  md5 = 5,
  sasl = 10,
  sasl_continue = 11,
  sasl_final = 12,
};

struct Message {
  Type type;
  std::string body;

  std::size_t size() const { return 5 + body.size(); }
};

// Nothing until all of it is there.
Result<std::optional<Message>> parse_message(std::string_view input);
std::string write_message(Type type, std::string_view body);

// Removes a string and its NUL from the text.
std::optional<std::string_view> take_string(std::string_view& text);
bool is_cancel_key(std::string_view bytes);

std::string write_authentication(Authentication step, std::string_view data = {});
std::string write_negotiation(std::uint32_t version, const std::vector<std::string>& unsupported);

struct SaslChoice {
  std::string_view mechanism;
  std::string_view data;
};
std::optional<SaslChoice> parse_sasl_choice(std::string_view body);
std::string write_sasl_choice(const SaslChoice& choice);

// Empty if OpenSSL is set to refuse MD5.
std::string md5_response(std::string_view user, const Secret& password, std::string_view salt);

// A fatal ErrorResponse. `text` has two lines for its message, and perhaps one for its hint.
std::string write_error(Reason reason, std::string_view text);
// Of an ErrorResponse: its SQLSTATE, or empty.
std::string_view error_code(std::string_view body);

}  // namespace postern::postgres
