// The input is a known_hosts file.
#include "proxy/wire/ssh/known_hosts.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  for (const std::uint16_t port : {std::uint16_t{22}, std::uint16_t{2222}}) {
    const Destination destination{Host::parse("git.test").value(), port};
    const auto keys = find_host_keys(input, destination);
    ensure(keys.trusted.size() + keys.revoked.size() <= limits::ssh_host_keys, "keys are bounded");
    std::string revoking(input);
    for (const auto& key : keys.trusted) {
      ensure(!type_of_ssh_key(key).empty() && !is_among(keys.revoked, key), "a key is usable");
      revoking += "\n@revoked * " + type_of_ssh_key(key) + " " + key;
    }
    ensure(find_host_keys(revoking, destination).trusted.empty(),
           "revoking a key takes it away, and gives no other");
  }
}

}  // namespace postern
