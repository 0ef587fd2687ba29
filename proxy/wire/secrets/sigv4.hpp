// AWS Signature Version 4, in its header form.
#pragma once

#include "proxy/core/secret.hpp"
#include "proxy/core/time.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern::sigv4 {

inline constexpr std::string_view algorithm = "AWS4-HMAC-SHA256";

struct Keys {
  Secret id;
  Secret secret;
  Secret session_token;  // may be empty

  // Keys travel as one value, `ID:SECRET` or `ID:SECRET:TOKEN`.
  static std::optional<Keys> parse(const Secret& joined);
  Secret joined() const;
};

// What a signature is for, and what it covers.
struct Intent {
  std::string region;
  std::string service;
  std::vector<std::string> signed_names;  // lower case
};

// An Authorization value of any algorithm of this family.
struct Authorization {
  std::string algorithm;
  std::string key_id;
  Intent intent;  // SigV4a names no region

  static std::optional<Authorization> parse(std::string_view value);
  static std::optional<Authorization> of(const RequestHead& request) {
    return parse(request.fields.find("Authorization").value_or(""));
  }
};

// S3 signs a path as it stands. Other services normalise it, and escape it a second time.
enum class PathRule { as_sent, normalised };

// `signed_names` is sorted.
std::string canonical_request(const RequestHead& request,
                              const std::vector<std::string>& signed_names, PathRule rule,
                              std::string_view payload_hash);
// In hex.
std::string signature(std::string_view canonical, const Secret& secret, const Intent& intent,
                      WallTime time);

// Sets Authorization, X-Amz-Date and X-Amz-Security-Token. It covers Host, every X-Amz field, and
// those of the intent's fields that are there and that no hop may change.
void sign(RequestHead& request, const Keys& keys, const Intent& intent,
          std::string_view payload_hash, WallTime now);

}  // namespace postern::sigv4
