// What both sides of a login wait for.
#pragma once

#include "proxy/flow/postgres/state.hpp"
#include "proxy/io/stream.hpp"
#include "proxy/wire/postgres/messages.hpp"
#include "proxy/wire/postgres/scram.hpp"

namespace postern::postgres {

Task<Result<Message>> receive_message(Stream& stream);

// From the session's cache, or else derived over several turns of the loop.
Task<Secret> salted_password(SessionState& state, const Secret& password,
                             const scram::Salting& salting);

}  // namespace postern::postgres
