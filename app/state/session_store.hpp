// The daemon's sessions on disk: `ID.json`, and the `ID.ledger` that the proxy counts in.
#pragma once

#include "app/state/stored_format.hpp"
#include "app/state/supervised_session.hpp"
#include "broker/sealing.hpp"

namespace postern {

enum class Durability {
  process,  // outlasts every process
  power,    // outlasts the kernel too
};

class SessionStore {
 public:
  SessionStore(std::filesystem::path directory, Sealer& sealer)
      : directory_(std::move(directory)), sealer_(sealer) {}

  void try_key(KeyTrial& trial) const;
  // Also clears away what a killed daemon left half made.
  Result<std::vector<std::string>> list_ids() const;
  // Fills in the session with that id, as far as it can be read. No exit is open, and its policy
  // may name what `config` no longer grants.
  Result<> load(SupervisedSession& session, const Config& config) const;
  // Its policy may have to ask npm, which must hold up no other session.
  Task<Result<SupervisedSession>> load_off_loop(const std::string& id, const Config& config) const;
  Result<> save(const SupervisedSession& session, Durability durability) const;
  // Has the session come back frozen, unless it is saved again first. This renames its file to
  // `ID.json.frozen`, which takes no room.
  Result<> mark_frozen(const std::string& id) const;
  Result<> remove(const std::string& id) const;
  // Makes removals outlast the kernel.
  Result<> sync() const;
  // Likewise what the proxy has put into the ledger.
  Result<> sync_ledger(const std::string& id) const;

  // Where the namespace that is made for a session is noted. `remove` leaves that file.
  std::filesystem::path namespace_note(const std::string& id) const { return file(id, "netns"); }
  // Those with no stored session.
  std::vector<std::filesystem::path> stray_namespace_notes() const;

  // Waits a while for the proxy of a killed daemon to let go of it, and so of the session's exit.
  Task<Result<UniqueFd>> open_ledger(std::string id, LedgerFile kind) const;
  // Opens it beside a predecessor's proxy.
  Result<UniqueFd> share_ledger(const std::string& id) const;

 private:
  std::filesystem::path file(const std::string& id, std::string_view extension) const;
  bool has(const std::string& id, std::string_view extension) const;
  bool is_stored(const std::string& id) const;

  std::filesystem::path directory_;
  Sealer& sealer_;
};

}  // namespace postern
