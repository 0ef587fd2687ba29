#include "broker/sources/token_reply.hpp"

namespace postern {
namespace {

constexpr std::chrono::minutes assumed_token_life{5};

}  // namespace

Result<Fetched> read_token_reply(Mint& mint, const IssuerReply& reply,
                                 const std::string& asked_scope) {
  const Secret token = mint.secrets.emplace_back(json_text(reply.json, "access_token"));
  // Some servers put their error into a 200.
  if (!reply.succeeded() || !json_text(reply.json, "error").empty()) return reply.refusal(mint);
  if (token.empty()) return reply.lacks("access_token");
  const auto granted = json_text(reply.json, "scope");
  const auto expires = expiry_after(json_text(reply.json, "expires_in"));
  return Fetched{.value = token,
                 .expires = expires.value_or(wall_now() + assumed_token_life),
                 .scope = granted.empty() ? asked_scope : granted};
}

}  // namespace postern
