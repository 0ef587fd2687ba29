#include "app/state/state_check.hpp"

#include <fcntl.h>

#include "app/state/reseal.hpp"
#include "app/state/session_store.hpp"
#include "app/state/tenant_credentials.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

// A session's file and ledger, and the first records of the log.
constexpr std::size_t room_to_start_bytes = std::size_t{64} << 10U;

// Only a write shows a quota, or blocks that are reserved for root.
Result<> check_room(const std::filesystem::path& directory) {
  const auto path = directory / "room.tmp";
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file) return fail_errno("cannot write to {}", directory.native());
  ::unlink(path.c_str());
  const auto written = write_all(file.get(), std::string(room_to_start_bytes, '\0'));
  if (written) return {};
  return fail("cannot write to {}: {}", directory.native(), written.error().message);
}

}  // namespace

Sealer sealer_for(const Config& config, const StateDirectory& state) {
  return {config.daemon.sealing_key.value_or(state.sealing_key()), !config.daemon.sealing_key};
}

Result<> check_stored_state(const Config& config, const StateDirectory& state) {
  if (auto finished = finish_resealing(state); !finished) return pass(finished);
  Sealer sealer = sealer_for(config, state);
  if (config.daemon.sealing_key) {
    if (auto loaded = sealer.load_key(); !loaded) return loaded;
  }
  KeyTrial trial;
  SessionStore(state.sessions(), sealer).try_key(trial);
  TenantCredentials(state, sealer).try_key(trial);
  if (!trial.fits && trial.misfit) {
    return fail(
        "{}; nothing was changed. Bring the key back, or set `daemon.sealing_key` to it. If it is "
        "lost, move {} and {} away",
        trial.misfit->message, state.sessions().native(), state.tenants().native());
  }
  if (const auto room = check_room(state.path()); !room) {
    return fail("{}; nothing was changed. Make room, perhaps with 'postern audit prune'",
                room.error().message);
  }
  return {};
}

}  // namespace postern
