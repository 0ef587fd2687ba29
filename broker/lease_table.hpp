// Which credentials there are, which of them each session may lease, and under what placeholder.
#pragma once

#include "broker/allowance.hpp"
#include "broker/lease_slot.hpp"

namespace postern {

struct CredentialDefinition {
  std::string placeholder_prefix;
  SourceSettings source;
  // Each session's allowance, counted from its first use.
  std::optional<std::chrono::milliseconds> ttl;
  std::optional<std::uint64_t> max_uses;
  std::string hosts;
  bool of_tenant = false;
  std::optional<std::string> ssh_user;  // it is an SSH key
  bool signs = false;
};

// A value that the broker uses itself.
struct SeenCredential {
  LeaseOwner owner;
  std::shared_ptr<Source> source;
  std::optional<std::string> ssh_user;
  Secret value;
};

class LeaseTable {
 public:
  using Definitions = std::map<std::string, CredentialDefinition>;
  using PlaceholderMap = std::map<std::string, std::string>;  // by credential
  // Hears that a session has lost a credential that requests may be using, and why.
  using Listener = std::function<void(const LeaseOwner&, const Error&)>;

  LeaseTable(LeaseJournal journal, Listener on_withdrawal, WallClock now = wall_now);

  SourceContext& context() { return context_; }
  SourceContext& tenant_context() { return tenant_context_; }
  Result<SourceSettings> settings_of(const std::string& credential) const;

  // Replaces the definitions, or on failure changes none. Leases last if their source is the same.
  Result<> define(const Definitions& definitions);
  // Replaces what the session may lease, or on failure changes nothing.
  Result<PlaceholderMap> enable(const Lessee& lessee, const std::vector<std::string>& credentials,
                                bool check_sources = true, const Definitions& own_definitions = {});
  // Keeps an enabled session's allowances in that file, starting from what it holds.
  Result<> keep_allowances(const std::string& session_id, const std::filesystem::path& file,
                           const std::filesystem::path& companion = {});
  void end(const std::string& session_id);
  // Ends every session, for a process that is about to end.
  void end_all();
  // For the rest of that session's life.
  void withdraw(const std::string& session_id, const std::string& credential);

  // A reload reaches the broker before the proxy, which must not send a new source's value to the
  // old one's hosts.
  Result<> check_hosts(const std::string& session_id, const std::string& credential,
                       const std::string& hosts) const;
  Task<Result<LeasedValue>> lease(std::string session_id, std::string credential);
  // The same, but it counts as no use.
  Task<Result<SeenCredential>> look_at(std::string session_id, std::string credential);
  bool has_source(const LeaseOwner& owner, const Source& source) const;
  bool is_ssh_key(const std::string& session_id, const std::string& credential) const;
  Result<std::string> signing_credential(const std::string& session_id) const;
  Result<> log(Record record) const { return services_.journal(std::move(record)); }
  void reject(const std::string& session_id, const std::string& credential,
              std::string_view lease_id);

  // Finishes when the leases that have been taken back are revoked, with the first failure. An
  // empty name stands for all.
  Task<Result<>> revoked(std::string session_id = {}, std::string credential = {});

 private:
  struct Credential {
    CredentialDefinition definition;
    std::shared_ptr<Source> source;
    std::set<std::string> known_hosts;  // each `hosts` that this source has been defined with
  };
  using Credentials = std::map<std::string, Credential>;
  // Kept while a credential is disabled or redefined: the sandbox still has the old placeholder,
  // and a reload must not top its allowance up.
  struct Holding : Allowance {
    std::string placeholder;
    bool enabled = false;
    std::shared_ptr<LeaseSlot> slot;
    Jobs ttl_timer;
  };
  struct Tenancy {
    Lessee lessee;
    std::map<std::string, Holding> holdings;
    Credentials own;                              // in place of any of the table's
    std::optional<AllowanceFile> allowance_file;  // if it outlasts this process

    // Takes in what another broker has counted.
    Result<> catch_up();
    Result<> save() const;
  };

  // Each keeps the source that the session has under its name, if that is defined as before. An
  // empty id stands for the table's own.
  Result<Credentials> make_credentials(const Definitions& definitions,
                                       const std::string& session_id);
  Holding* find_holding(const std::string& session_id, const std::string& credential);
  const Credential* credential_for(const std::string& session_id, const std::string& name) const;
  Result<Holding*> holding_for(const std::string& session_id, const std::string& credential);
  bool stores_next_use(const std::string& session_id, const std::string& credential);
  // As `holding_for`, with what another broker has counted.
  Result<Holding*> current_holding(const std::string& session_id, const std::string& credential);
  Result<> count_use(Holding& holding, const std::string& session_id,
                     const std::string& credential);
  Task<> watch_ttl(std::string session_id, std::string credential);
  void spend(const LeaseOwner& owner, Holding& holding, const std::string& cause, Error why);
  void close_slot(Holding& holding, const std::string& cause, const Error& why);
  Task<> drain(std::shared_ptr<LeaseSlot> slot);

  SourceContext context_;
  SourceContext tenant_context_;
  LeaseServices services_;
  Listener on_withdrawal_;
  Credentials credentials_;
  std::map<std::string, Tenancy> sessions_;
  std::set<std::shared_ptr<LeaseSlot>> draining_;
  Jobs drains_;
};

}  // namespace postern
