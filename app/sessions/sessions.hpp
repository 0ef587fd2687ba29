// The parts that keep the proxy, the broker and the disk in step with the sessions and their
// config. Each uses only those before it.
#pragma once

#include "app/sessions/changes/amendments.hpp"
#include "app/sessions/changes/config_changes.hpp"
#include "app/sessions/changes/credential_changes.hpp"
#include "app/sessions/changes/freezer.hpp"
#include "app/sessions/changes/policy_changes.hpp"
#include "app/sessions/host_key_finder.hpp"
#include "app/sessions/lifecycle/resuming.hpp"
#include "app/state/state_check.hpp"

namespace postern {

struct Sessions {
  Sessions(Config config, const StateDirectory& directory, ProxyWorkers& workers,
           Channel& to_broker, pid_t broker_pid)
      : state(directory),
        proxy(workers),
        broker(to_broker),
        sealer(sealer_for(config, state)),
        provisions{std::move(config), {state, sealer}},
        sender(table, provisions, saver, proxy, broker_pid) {
    share_rules(provisions.config.policy);
  }

  const StateDirectory& state;
  ProxyWorkers& proxy;
  Channel& broker;
  Sealer sealer;
  SessionStore store{state.sessions(), sealer};
  Provisions provisions;
  SessionTable table;

  SessionSaver saver{table, store};
  PolicySender sender;
  Lender lender{table, provisions, sender, saver, state, broker};

  SessionEnding ending{table, store, saver, lender, proxy};
  SessionOpening opening{table, provisions, store, saver, lender, ending, state, proxy};
  SessionResuming resuming{table, provisions.config, store, saver, opening, ending, proxy, broker};

  HostKeyFinder host_keys{table, provisions, proxy};
  WorkspaceLender workspaces{state, proxy};
  PolicyChanges policies{table, provisions, sender, saver, lender, workspaces, state, proxy};
  CredentialChanges credentials{table,  provisions,          sender, saver, lender,
                                broker, proxy.predecessors()};
  ConfigChanges configs{table, provisions, sender, saver, lender, state, proxy, broker};
  Freezer freezer{table, saver, ending, proxy};
  Amendments amendments{table, saver, ending, proxy};
};

}  // namespace postern
