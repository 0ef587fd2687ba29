// What the sources that talk to an issuer share: the call, and reading what comes back.
#pragma once

#include "broker/sources/source.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/net/http/http_client.hpp"

namespace postern {

struct IssuerReply {
  std::string issuer;  // its host
  int status;
  std::string body;
  json::value json;  // a form's pairs count as an object; null for anything else

  bool succeeded() const { return status / 100 == 2; }
  // The status, with the issuer's own explanation: that given here, or what its JSON holds.
  std::unexpected<Error> refusal(const Mint& mint, std::string explanation = {}) const;
  std::unexpected<Error> lacks(std::string_view what) const;
};

// Fails only if there is no reply. Sets `mint.retry_after` if a later call may do better.
Task<Result<IssuerReply>> call_issuer(const SourceContext& context, Mint& mint, HttpCall call);

// What came of a call that ends something. A refusal with the status `also_fine` is no failure.
Result<> confirmation_in(const Result<IssuerReply>& reply, const Mint& mint, int also_fine = 200);

inline constexpr std::string_view jwt_bearer_grant = "urn:ietf:params:oauth:grant-type:jwt-bearer";

// Reads what an OAuth 2 token endpoint answered. `asked_scope` stands if it names no other.
Result<Fetched> read_token_reply(Mint& mint, const IssuerReply& reply,
                                 const std::string& asked_scope);

// A call whose body is a form. Pairs with an empty value are left out.
using Form = std::vector<std::pair<std::string, std::string>>;
HttpCall form_call(HttpUrl url, const Form& form);

// The URL of a key that `check_source` has passed.
HttpUrl url_at(const SourceSettings& settings, const std::string& key,
               std::string_view otherwise = {});

// A member that is a string or a number, as text. Empty for anything else.
std::string json_text(const json::value& object, std::string_view name);

// From a count of seconds.
std::optional<WallTime> expiry_after(std::string_view seconds);
// From RFC 3339, or seconds since 1970.
std::optional<WallTime> expiry_at(std::string_view time);

// Takes a lock that other processes respect too, in a directory that it makes. The lock lasts as
// long as the descriptor.
Task<Result<UniqueFd>> lock_state_file(const SourceContext& context, std::filesystem::path path);

}  // namespace postern
