// Which credentials there are, which of them each session may lease, and under what placeholder.
#pragma once

#include "broker/lease_slot.hpp"

namespace postern {

struct CredentialDefinition {
  std::string placeholder_prefix;
  SourceSettings source;
};

class LeaseTable {
 public:
  using PlaceholderMap = std::map<std::string, std::string>;  // by credential

  explicit LeaseTable(WallClock now = wall_now) : now_(std::move(now)) {}

  // Replaces the definitions, or on failure changes none. Leases last if their source is the same.
  Result<> define(const std::map<std::string, CredentialDefinition>& definitions);
  // Replaces what the session may lease, or on failure changes nothing.
  Result<PlaceholderMap> enable(const Lessee& lessee, const std::vector<std::string>& credentials,
                                bool check_sources = true);
  void end(const std::string& session_id);

  Task<Result<LeasedValue>> lease(std::string session_id, std::string credential);
  void reject(const std::string& session_id, const std::string& credential,
              std::string_view lease_id);

 private:
  struct Credential {
    CredentialDefinition definition;
    std::shared_ptr<Source> source;
  };
  struct Tenancy {
    Lessee lessee;
    std::set<std::string> enabled;
    // Kept while a credential is disabled: the sandbox's environment still has the old one.
    PlaceholderMap placeholders;
    std::map<std::string, std::shared_ptr<LeaseSlot>> slots;

    void close_slot(const std::string& credential);
  };

  Result<std::shared_ptr<LeaseSlot>> slot_for(const std::string& session_id,
                                              const std::string& credential);

  WallClock now_;
  SourceContext context_;
  std::map<std::string, Credential> credentials_;
  std::map<std::string, Tenancy> sessions_;
};

}  // namespace postern
