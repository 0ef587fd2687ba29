// The placeholders in one request that are not those of the session's credentials in their slots.
// Each becomes a credential for this request alone, which `check_credentials` judges with the rest.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/flow/http/route.hpp"

namespace postern {

class Offers {
 public:
  Offers(LiveSession& live, const Route& route, RequestHead& request)
      : live_(live), route_(route), request_(request) {}

  // Finds workspace keys and issued tokens. First it drops the headers that only repeat a
  // placeholder after a redirect, and those whose token has expired.
  Verdict<> read_head();
  // Of a form that is posted to a registry's realm: a refresh token, or a credential as `password`.
  Verdict<> read_token_form(std::string_view body);

  const Session::Credentials& credentials() const { return offered_; }
  // Null unless the credential stands for one.
  const IssuedToken* token_of(const SessionCredential& credential) const;
  // Refuses a token whose credential is gone, or that counts as a foreign key here.
  Verdict<> check(const IssuedToken& token) const;
  // Once the values are in. The origin then refuses it as it would have, and the client renews it.
  void stand_in_for_expired();

  // If the reply is a redirect, lets the client repeat these placeholders there.
  void note_redirect(const ResponseHead& reply, const std::string& path,
                     std::span<const SessionCredential* const> chosen);

 private:
  void drop_repeated();
  bool belongs_here(const std::string& placeholder) const;
  Verdict<> offer(std::shared_ptr<const IssuedToken> token);
  void offer_as_password(std::string_view placeholder);

  LiveSession& live_;
  const Route& route_;
  RequestHead& request_;
  Session::Credentials offered_;
  std::vector<std::shared_ptr<const IssuedToken>> tokens_;
  std::vector<std::string> dropped_;
  bool had_expired_ = false;
};

}  // namespace postern
