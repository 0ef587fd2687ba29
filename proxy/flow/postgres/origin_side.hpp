// Postern as the client of the real server.
#pragma once

#include "proxy/flow/postgres/state.hpp"
#include "proxy/net/dial/dialer.hpp"
#include "proxy/wire/postgres/messages.hpp"

namespace postern::postgres {

enum class Encryption { required, if_offered, none };

// Where there is TLS, the server is verified. The dialer and the grant must outlive this.
Task<Verdict<Dialled>> dial_server(Dialer& dialer, const LoggedGrant& grant, Encryption encryption);

struct Account {
  std::string user;
  Secret password;
};

// Answers the server's requests after a start-up message. Gives nothing once it has accepted the
// login, or else its ErrorResponse. Has no time limit of its own.
Task<Verdict<std::optional<Message>>> authenticate(SessionState& state, Dialled& server,
                                                   const Account& account);

std::unexpected<Refusal> failed_login(std::string_view cause);

}  // namespace postern::postgres
