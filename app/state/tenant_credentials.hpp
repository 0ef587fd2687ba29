// The credentials that the API has registered for tenants. Each is sealed in
// `tenants/TENANT/NAME.json`.
#pragma once

#include <set>

#include "app/config/config.hpp"
#include "app/state/state_directory.hpp"
#include "app/state/stored_format.hpp"
#include "broker/sealing.hpp"
#include "proxy/core/json.hpp"

namespace postern {

// `definition` is what stands under a credential's name in a config, with a source that uses
// nothing of this host's.
Result<CredentialConfig> read_tenant_credential(const std::string& name,
                                                const json::value& definition);

// Both kinds of name must be safe as a file's.
class TenantCredentials {
 public:
  using Named = std::map<std::string, CredentialConfig>;

  TenantCredentials(const StateDirectory& state, Sealer& sealer)
      : directory_(state.tenants()), sealer_(sealer) {}

  void try_key(KeyTrial& trial) const;
  // Warns of any that can't be read. Their files stay.
  Result<> load();
  const Named& of(const std::string& tenant) const;
  // Also those whose files can't be read.
  Result<std::set<std::string>> stored_tenants() const;
  bool any_has(const std::string& name) const;
  // A failure changes nothing.
  Result<> put(const std::string& tenant, const std::string& name, const json::value& definition);
  Result<> remove(const std::string& tenant, const std::string& name);
  // With the files that can't be read.
  Result<> remove_all(const std::string& tenant);

 private:
  Result<std::vector<std::filesystem::path>> list_files() const;
  Result<> load_file(const std::filesystem::path& path);

  std::filesystem::path directory_;
  Sealer& sealer_;
  std::map<std::string, Named> by_tenant_;
};

}  // namespace postern
