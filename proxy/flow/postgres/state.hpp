// What one session's PostgreSQL connections share.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "proxy/core/secret.hpp"

namespace postern {

class Flow;
class Mask;

namespace postgres {

// An open connection, as a cancel request needs it.
struct Backend {
  const Flow* flow;
  std::string key;  // the server's
  bool verified;    // it is reached over TLS
};

struct SessionState {
  std::map<std::string, Backend> backends;         // by the key that the client was given
  std::map<std::string, Secret> salted_passwords;  // by a hash of what each was derived from
  std::map<std::string, std::weak_ptr<const Mask>> masks;  // by a hash of the password
};

}  // namespace postgres
}  // namespace postern
