#pragma once

#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

// Tells systemd how the daemon is doing, by the protocol of sd_notify(3). Without NOTIFY_SOCKET it
// does nothing.
class ServiceManager {
 public:
  // Takes the variable out of the environment, so that no hook or child speaks for the daemon.
  ServiceManager();

  Result<> ready(std::string_view status) const;
  // The same, from the process that has started the daemon.
  Result<> started(pid_t daemon, std::string_view status) const;
  Result<> reloading() const;
  Result<> stopping() const;
  // Before this process ends, which would otherwise end the service.
  Result<> replaced_by(pid_t successor) const;

 private:
  Result<> notify(std::string_view assignments) const;

  std::string socket_;
};

}  // namespace postern
