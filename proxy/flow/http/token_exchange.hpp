// One request to a registry's token endpoint or to an LFS batch API, whose reply holds tokens.
#pragma once

#include "proxy/flow/http/offers.hpp"
#include "proxy/wire/secrets/body_fields.hpp"

namespace postern {

// If the reply is a registry's challenge that the request can't have steered, remembers its realm.
void note_challenge(LiveSession& live, const Route& route, const RequestHead& request,
                    const ResponseHead& reply);

bool posts_form(const RequestHead& request);
// Whether the request posts a form to what could be a realm that a registry has named.
bool posts_to_realm(const LiveSession& live, const Route& route, const RequestHead& request);
bool posts_lfs_batch(const RequestHead& request);

class TokenExchange {
 public:
  // Null if the reply is to pass as any other. The request still has its placeholders, and `body`
  // is all of its body, or empty.
  static std::unique_ptr<TokenExchange> recognise(LiveSession& live, const Route& route,
                                                  const RequestHead& request, std::string_view body,
                                                  std::span<const LeasedCredential> leased,
                                                  const Offers& offers);

  // The body of a successful reply as the client gets it, with the head made to fit.
  Verdict<std::string> rewrite(ResponseHead& head, std::string_view body);

  TokenExchange(LiveSession& live, const Route& route, std::span<const LeasedCredential> leased)
      : live_(live), issuer_(route.destination), leased_(leased) {}

 private:
  void note_provenance(const RequestHead& request, const Offers& offers);
  bool is_for_registry(const RequestHead& request, std::string_view body);
  bool is_for_lfs(const RequestHead& request, std::string_view body);
  bool has_only_placeholders(const RequestHead& request) const;
  bool is_usual(const BodyField& parameter, const Link& realm) const;
  std::optional<std::string> as_echo(const FoundToken& found) const;
  Verdict<std::string> swap(const FoundToken& found);

  LiveSession& live_;
  Destination issuer_;
  std::span<const LeasedCredential> leased_;
  IssuingReply kind_ = IssuingReply::registry;
  Provenance provenance_;
  std::vector<std::string_view> placeholders_;  // that the request's values take the place of
  bool vouched_ = true;
  bool is_guessed_ = false;     // from its parameters alone
  bool follows_login_ = false;  // `git-lfs-authenticate` named its path
  std::vector<Rule> registries_;
  std::string realm_path_;
  std::size_t swapped_ = 0;
};

}  // namespace postern
