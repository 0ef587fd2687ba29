// Looks at the start of a stream without consuming it.
#pragma once

#include "proxy/io/stream.hpp"
#include "proxy/wire/client_hello.hpp"
#include "proxy/wire/http/http1.hpp"

namespace postern {

// `need_more` means that the client closed first. Nothing means that it stayed silent.
Task<std::optional<Opening>> peek_opening(Stream& stream, Clock::duration patience);
Task<std::optional<Opening>> peek_opening(Stream& stream, Task<> patience);

Task<Verdict<ClientHello>> peek_client_hello(Stream& stream);
Refusal fronting_by_sni(const Destination& destination, const Host& server_name);

// The SNI or the Host field.
Task<std::optional<Host>> peek_name(Stream& stream);

}  // namespace postern
