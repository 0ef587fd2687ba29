// What one session's PostgreSQL connections share.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "proxy/core/limits.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

class Mask;

namespace postgres {

// An open connection, as a cancel request needs it.
struct Backend {
  Attempt login;
  Consent consent;
  std::string key;       // the server's
  bool verified;         // it is reached over TLS
  bool is_told = false;  // to the successor
};

struct SessionState {
  // A predecessor's. Nothing tells when it closes, so the oldest gives way.
  void adopt(std::string client_key, Backend backend) {
    if (!backends.emplace(client_key, std::move(backend)).second) return;
    adopted.push_back(std::move(client_key));
    if (adopted.size() <= limits::connections) return;
    backends.erase(adopted.front());
    adopted.pop_front();
  }

  std::deque<std::string> adopted;
  std::map<std::string, Backend> backends;         // by the key that the client was given
  std::map<std::string, Secret> salted_passwords;  // by a hash of what each was derived from
  std::map<std::string, std::weak_ptr<const Mask>> masks;  // by a hash of the password
};

}  // namespace postgres
}  // namespace postern
