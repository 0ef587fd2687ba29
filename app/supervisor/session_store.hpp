// The daemon's sessions on disk: `ID.json`, and the `ID.ledger` that the proxy counts in.
#pragma once

#include "app/supervisor/state_directory.hpp"
#include "app/supervisor/supervised_session.hpp"
#include "broker/sealing.hpp"

namespace postern {

class SessionStore {
 public:
  enum class Durability {
    process,  // outlasts every process
    power,    // outlasts the kernel too
  };

  SessionStore(const StateDirectory& state, Sealer& sealer)
      : directory_(state.sessions()), sealer_(sealer) {}

  // Also clears away what a killed daemon left half made.
  Result<std::vector<std::string>> list_ids() const;
  // With no exit open. Its policy may name what `config` no longer grants.
  Result<SupervisedSession> load(const std::string& id, const Config& config) const;
  Result<> save(const SupervisedSession& session, Durability durability) const;
  Result<> remove(const std::string& id) const;
  // Makes removals outlast the kernel.
  void sync() const;
  // Keeps a session that did not come back from being tried again. Gives where it went.
  std::filesystem::path set_aside(const std::string& id) const;

  // Waits a while for the proxy of a killed daemon to let go of it, and so of the session's exit.
  Task<Result<UniqueFd>> open_ledger(std::string id, LedgerFile kind) const;

 private:
  std::filesystem::path file(const std::string& id, std::string_view extension) const;

  std::filesystem::path directory_;
  Sealer& sealer_;
};

}  // namespace postern
