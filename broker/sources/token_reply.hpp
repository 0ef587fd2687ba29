#pragma once

#include "broker/sources/issuer.hpp"

namespace postern {

inline constexpr std::string_view jwt_bearer_grant = "urn:ietf:params:oauth:grant-type:jwt-bearer";

// Reads what an OAuth 2 token endpoint answered. `asked_scope` stands if it names no other.
Result<Fetched> read_token_reply(Mint& mint, const IssuerReply& reply,
                                 const std::string& asked_scope);

}  // namespace postern
