#pragma once

#include "broker/scripted_issuer.hpp"
#include "broker/sources/issuer.hpp"
#include "scratch.hpp"

namespace postern {

// Runs one source at a time.
struct Minting {
  // Its value, or its error.
  std::string fetch(const SourceSettings& settings) {
    mint = {lessee};
    const auto source = make_source(settings, context);
    if (!source) return source.error().message;
    fetched = loop.run((*source)->fetch(mint));
    return fetched ? std::string(fetched->value.reveal()) : fetched.error().message;
  }

  // The error of the revocation that the last fetch added last, if the issuer answers so.
  std::string revoke(const ScriptedIssuer::Reply& reply) {
    issuer.replies = {reply};
    REQUIRE_FALSE(mint.revocations.empty());
    return error_of(loop.run(mint.revocations.back()(mint)));
  }

  Loop loop;
  Scratch scratch;
  ScriptedIssuer issuer;
  SourceContext context{
      .http = std::make_shared<HttpClient>(NetworkSettings(),
                                           std::vector<std::string>{scratch.write("roots", "")}),
      .sealer = Sealer(scratch / "sealing.key", true),
      .state_directory = scratch / "state"};
  Lessee lessee{"id", "name"};
  Mint mint;
  Result<Fetched> fetched;
  SourceSettings unset{.type = "env", .values = {{"name", "POSTERN_TEST_UNSET"}}};
};

}  // namespace postern
