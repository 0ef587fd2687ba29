// The variables for a sandbox that Postern does not start itself.
#pragma once

#include "app/sessions/session_request.hpp"
#include "app/sessions/session_table.hpp"
#include "app/sessions/terms.hpp"
#include "proxy/flow/site/sandbox_setup.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {

// Keeps the certificate files that the variables name, in a directory that holds nothing else and
// so can be mounted into a sandbox. The daemon's stays; that of a `run` goes with its CA.
class SessionEnvironments {
 public:
  SessionEnvironments(const StateDirectory& state, std::string ca_pem,
                      const NetworkSettings& network, ProcessMode mode);
  SessionEnvironments(const SessionEnvironments&) = delete;
  SessionEnvironments& operator=(const SessionEnvironments&) = delete;
  ~SessionEnvironments();

  const std::string& ca_pem() const { return ca_pem_; }
  void set_ca_pem(std::string pem) { ca_pem_ = std::move(pem); }
  // What a sandbox must trust: that, and `network.ca_file` for the origins that it meets itself.
  std::string trusted_pem() const { return ca_pem_ + network_.extra_roots_pem; }
  // Whenever the broker has opened a CA.
  Task<Result<>> learn_ssh_host_keys(Channel& broker);
  // The proxy's key, for the hosts for which it takes this session's SSH.
  std::string known_hosts(const Terms& terms) const;
  Result<> write_trust_files() const;
  Result<Environment> variables(const SupervisedSession& session,
                                const Provisions& provisions) const;
  // What postern.internal tells the sandbox itself.
  Task<Result<SandboxSetup>> sandbox_setup(const SessionTable& sessions,
                                           const Provisions& provisions,
                                           std::string session_id) const;

 private:
  std::filesystem::path bundle() const { return directory_ / "bundle.pem"; }
  std::filesystem::path certificate() const { return directory_ / "ca.pem"; }
  std::filesystem::path ssh_host_keys() const { return directory_ / "ssh_host_keys"; }

  std::string ca_pem_;
  const NetworkSettings& network_;  // the config's, whichever that is at the time
  std::vector<std::string> ssh_host_keys_;
  bool temporary_;
  std::filesystem::path directory_;
};

}  // namespace postern
