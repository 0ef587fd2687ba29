// A daemon's reading its config again, for SIGHUP and for `POST /v1/reload`.
#pragma once

#include "app/supervisor/supervisor.hpp"
#include "app/supervisor/systemd.hpp"

namespace postern {

// It must outlive the supervisor's control servers, whose requests may be waiting in it.
class Reloader {
 public:
  Reloader(Supervisor& supervisor, ConfigChoice choice, const ServiceManager& manager);
  Reloader(const Reloader&) = delete;
  Reloader& operator=(const Reloader&) = delete;

  // Tells the outcome to stderr and to the service manager too.
  Task<ReloadOutcome> reload();
  // For when nobody waits for it.
  Task<> reload_unasked();

 private:
  Task<Result<Config>> read_in_turn();
  Result<Config> fit_to_running_daemon(Result<Config> config) const;
  void announce(const std::string& status) const;

  Supervisor& supervisor_;
  ConfigChoice choice_;
  const ServiceManager& manager_;
  // As they were at the start, which is when their users took them.
  std::string ca_certificate_;
  NetworkSettings network_of_node_;
  bool is_reading_ = false;
  Signal has_read_;
};

}  // namespace postern
