// The parts of a TLS ClientHello that can be seen without answering it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"

namespace postern {

struct ClientHello {
  std::optional<Host> server_name;  // some clients put an IP address there
  std::vector<std::string> alpn;
  bool has_ech = false;    // real or GREASE, which look alike
  std::size_t length = 0;  // of the records that carry it

  bool operator==(const ClientHello&) const = default;
};

// `input` is everything received so far. Gives nothing while more is needed. A hello that two
// readers could take differently (two names, a repeated extension) is a `bad_request`.
Verdict<std::optional<ClientHello>> parse_client_hello(std::string_view input);

}  // namespace postern
