// The places of a request in which a credential can stand, and the shapes that it takes there.
#pragma once

#include <functional>
#include <span>

#include "proxy/wire/http/message.hpp"

namespace postern {

enum class PlaceKind { header, cookie, query };

struct Place {
  PlaceKind kind;
  std::size_t field;  // the index of its field; for the query, the number of fields
  // A query parameter that only servers which also split at `;` would see.
  bool doubtful = false;
  std::string_view name;   // decoded
  std::string_view value;  // as it came: a view into the request

  std::string decoded_value() const;
};

// Visits every header, cookie and query parameter, until the visitor gives false.
void for_each_place(const RequestHead& request, const std::function<bool(const Place&)>& visit);

// Whether some server would take the name for `known`: letter case, punctuation, an array's
// brackets and a cookie's `__Host-` or `__Secure-` make no difference.
bool could_mean(std::string_view name, std::string_view known);

// The entry that the place's name could mean, in the list of names that carry credentials.
std::optional<std::string_view> known_credential_name(const Place& place);

// Whether its name is in that list, or sounds like one that is.
bool could_take_key(const Place& place);

// Whether the query has a signature, as AWS, CloudFront, Google or Azure makes them.
bool is_presigned(const RequestHead& request);

// A value taken apart: `Bearer TOKEN`, `Basic base64(user:password)`, or a token alone.
class CredentialText {
 public:
  explicit CredentialText(std::string value);

  bool contains(std::string_view placeholder) const;
  // Whether it has nothing that could be a key, once these placeholders are left aside.
  bool holds_only(std::span<const std::string_view> placeholders) const;
  // The value with the secret in place of the placeholder. Nothing if that would change how the
  // rest of it is read.
  std::optional<std::string> replace(std::string_view placeholder, std::string_view secret) const;

 private:
  std::string value_;
  std::size_t token_offset_ = 0;      // past the scheme, if there is one
  std::optional<std::string> basic_;  // decoded
};

}  // namespace postern
