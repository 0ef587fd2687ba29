#include "broker/lease_table.hpp"

#include <algorithm>

#include "broker/ssh/keyring.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// A timer stands still while the host sleeps, and a reload may shorten a `ttl`.
constexpr std::chrono::milliseconds ttl_check_interval = std::chrono::seconds(10);

// Letters, digits and underscores pass unchanged through headers, queries, Basic and shells.
std::string make_placeholder(std::string_view prefix) {
  return fmt::format("{}postern_placeholder_{}", prefix, random_id(32));
}

std::unexpected<Error> about(std::string_view credential, std::string_view problem) {
  return fail("credential '{}': {}", printable(credential), problem);
}

}  // namespace

LeaseTable::LeaseTable(LeaseJournal journal, Listener on_withdrawal, WallClock now)
    : services_{std::move(journal), std::move(now)}, on_withdrawal_(std::move(on_withdrawal)) {}

Result<SourceSettings> LeaseTable::settings_of(const std::string& credential) const {
  const auto found = credentials_.find(credential);
  if (found == credentials_.end()) return about(credential, "the config does not define it");
  return found->second.definition.source;
}

Result<LeaseTable::Credentials> LeaseTable::make_credentials(const Definitions& definitions,
                                                             const std::string& session_id) {
  Credentials made;
  for (const auto& [name, definition] : definitions) {
    const Credential* old = credential_for(session_id, name);
    const bool same = old != nullptr && old->definition.source == definition.source &&
                      old->definition.of_tenant == definition.of_tenant &&
                      old->definition.ssh_user.has_value() == definition.ssh_user.has_value();
    SourceContext& context = definition.of_tenant ? tenant_context_ : context_;
    auto source = same ? old->source : make_source(definition.source, context);
    if (!source) return about(name, source.error().message);
    if (definition.ssh_user) source = keyring_over(std::move(*source), context);
    auto known_hosts = same ? old->known_hosts : std::set<std::string>();
    known_hosts.insert(definition.hosts);
    made.emplace(name, Credential{definition, std::move(*source), std::move(known_hosts)});
  }
  return made;
}

Result<> LeaseTable::define(const Definitions& definitions) {
  for (const auto& [name, definition] : definitions) {
    if (percent_encode(definition.placeholder_prefix) != definition.placeholder_prefix) {
      return about(name, "a placeholder's prefix may hold only letters, digits and -._~");
    }
  }
  auto defined = make_credentials(definitions, "");
  if (!defined) return pass(defined);
  for (const auto& [name, old] : credentials_) {
    const auto kept = defined->find(name);
    if (kept != defined->end() && kept->second.source == old.source) continue;
    for (auto& [id, session] : sessions_) {
      if (session.own.contains(name)) continue;
      const auto holding = session.holdings.find(name);
      if (holding != session.holdings.end())
        close_slot(holding->second, "reconfigured", {"its source has changed"});
    }
  }
  credentials_ = std::move(*defined);
  return {};
}

const LeaseTable::Credential* LeaseTable::credential_for(const std::string& session_id,
                                                         const std::string& name) const {
  const auto session = sessions_.find(session_id);
  const bool is_own = session != sessions_.end() && session->second.own.contains(name);
  const auto& defined = is_own ? session->second.own : credentials_;
  const auto found = defined.find(name);
  return found == defined.end() ? nullptr : &found->second;
}

LeaseTable::Holding* LeaseTable::find_holding(const std::string& session_id,
                                              const std::string& credential) {
  const auto session = sessions_.find(session_id);
  if (session == sessions_.end()) return nullptr;
  const auto found = session->second.holdings.find(credential);
  return found == session->second.holdings.end() ? nullptr : &found->second;
}

Result<LeaseTable::PlaceholderMap> LeaseTable::enable(const Lessee& lessee,
                                                      const std::vector<std::string>& credentials,
                                                      bool check_sources,
                                                      const Definitions& own_definitions) {
  auto own = make_credentials(own_definitions, lessee.id);
  if (!own) return pass(own);
  const auto coming = [&](const std::string& name) -> const Credential* {
    const auto& defined = own->contains(name) ? *own : credentials_;
    return defined.contains(name) ? &defined.at(name) : nullptr;
  };
  for (const auto& name : credentials) {
    const Credential* credential = coming(name);
    if (credential == nullptr) return about(name, "the config does not define it");
    // A source that is out of order must not stand in the way of narrowing a session's policy.
    const Holding* held = find_holding(lessee.id, name);
    if ((held != nullptr && held->enabled) || !check_sources) continue;
    if (const auto works = credential->source->check(); !works) {
      return about(name, works.error().message);
    }
  }

  Tenancy& session = sessions_[lessee.id];
  session.lessee = lessee;
  PlaceholderMap placeholders;
  for (const auto& name : credentials) {
    auto& placeholder = session.holdings[name].placeholder;
    if (placeholder.empty())
      placeholder = make_placeholder(coming(name)->definition.placeholder_prefix);
    placeholders[name] = placeholder;
    const Credential* old = credential_for(lessee.id, name);
    if (old == nullptr || old->source != coming(name)->source) {
      close_slot(session.holdings[name], "reconfigured", {"its source has changed"});
    }
  }
  session.own = std::move(*own);
  for (auto& [name, holding] : session.holdings) {
    holding.enabled = placeholders.contains(name);
    if (!holding.enabled) close_slot(holding, "reconfigured", {"it is no longer enabled"});
  }
  return placeholders;
}

Result<> LeaseTable::Tenancy::catch_up() {
  const auto stored = allowance_file->load();
  if (!stored) return std::unexpected(stored.error());
  for (const auto& [name, allowance] : *stored) holdings[name].catch_up_with(allowance);
  return {};
}

Result<> LeaseTable::Tenancy::save() const {
  Allowances allowances;
  for (const auto& [name, holding] : holdings)
    allowances[name] = static_cast<const Allowance&>(holding);
  return allowance_file->save(allowances);
}

Result<> LeaseTable::keep_allowances(const std::string& session_id,
                                     const std::filesystem::path& file,
                                     const std::filesystem::path& companion) {
  Tenancy& session = sessions_.at(session_id);
  if (session.allowance_file) return {};
  session.allowance_file = AllowanceFile{file, companion};
  auto kept = session.catch_up();
  if (!kept) session.allowance_file.reset();
  return kept;
}

void LeaseTable::end(const std::string& session_id) {
  const auto session = sessions_.extract(session_id);
  if (!session) return;
  for (auto& [name, holding] : session.mapped().holdings) {
    close_slot(holding, "session_ended", {"the session has ended"});
  }
}

void LeaseTable::end_all() {
  services_.revoker.hurry();
  while (!sessions_.empty()) end(sessions_.begin()->first);
}

void LeaseTable::withdraw(const std::string& session_id, const std::string& credential) {
  Holding* holding = find_holding(session_id, credential);
  if (holding == nullptr) return;
  const LeaseOwner owner{sessions_.at(session_id).lessee, credential};
  // With no lease to revoke, nothing else would show that it happened.
  if (!holding->slot && !holding->spent) {
    std::ignore = services_.journal(
        owner.record("revoke", std::nullopt).text("cause", "withdrawn").flag("at_issuer", false));
  }
  spend(owner, *holding, "withdrawn", {"it has been revoked"});
}

Result<LeaseTable::Holding*> LeaseTable::holding_for(const std::string& session_id,
                                                     const std::string& credential) {
  Holding* found = find_holding(session_id, credential);
  if (found == nullptr || !found->enabled) return fail("it is not enabled for this session");
  Holding& holding = *found;
  const Credential* defined = credential_for(session_id, credential);
  if (defined == nullptr) return fail("the config no longer defines it");
  const CredentialDefinition& definition = defined->definition;
  const LeaseOwner owner{sessions_.at(session_id).lessee, credential, definition.source.type};
  const bool is_live = !holding.spent || holding.slot;
  if (is_live && definition.ttl && holding.first_use &&
      services_.now() >= *holding.first_use + *definition.ttl) {
    spend(owner, holding, "ttl", {"its `ttl` has run out for this session"});
  }
  if (!holding.spent && definition.max_uses && holding.uses >= *definition.max_uses) {
    holding.spent = "its `max_uses` are used up for this session";
  }
  if (holding.spent && holding.slot) holding.slot->wind_down("max_uses", {*holding.spent});
  if (holding.spent) return fail("{}", *holding.spent);
  if (!holding.slot) holding.slot = std::make_shared<LeaseSlot>(defined->source, owner, services_);
  return &holding;
}

bool LeaseTable::stores_next_use(const std::string& session_id, const std::string& credential) {
  const Holding* holding = find_holding(session_id, credential);
  const Credential* defined = credential_for(session_id, credential);
  if (holding == nullptr || holding->spent || defined == nullptr) return false;
  return sessions_.at(session_id).allowance_file &&
         (defined->definition.max_uses || (defined->definition.ttl && !holding->first_use));
}

Result<LeaseTable::Holding*> LeaseTable::current_holding(const std::string& session_id,
                                                         const std::string& credential) {
  if (stores_next_use(session_id, credential)) {
    if (auto read = sessions_.at(session_id).catch_up(); !read) return pass(read);
  }
  return holding_for(session_id, credential);
}

Result<> LeaseTable::check_hosts(const std::string& session_id, const std::string& credential,
                                 const std::string& hosts) const {
  const Credential* defined = credential_for(session_id, credential);
  if (defined == nullptr || defined->known_hosts.contains(hosts)) return {};
  return fail("its source and its hosts have just changed; send the request again");
}

Task<Result<LeasedValue>> LeaseTable::lease(std::string session_id, std::string credential) {
  auto holding = current_holding(session_id, credential);
  if (!holding) co_return pass(holding);
  const auto slot = (*holding)->slot;
  auto leased = co_await slot->lease();
  if (!leased) co_return leased;
  Result<UniqueFd> lock;
  if (stores_next_use(session_id, credential)) {
    const AllowanceFile file = sessions_.at(session_id).allowance_file.value();
    lock = co_await file.lock();
    if (!lock) co_return pass(lock);
  }
  // Others may have used the allowance up meanwhile.
  holding = current_holding(session_id, credential);
  if (!holding) co_return pass(holding);
  if (auto counted = count_use(**holding, session_id, credential); !counted)
    co_return pass(counted);

  const CredentialDefinition& definition = credential_for(session_id, credential)->definition;
  if (definition.ttl) {
    const WallTime ttl_ends = *(*holding)->first_use + *definition.ttl;
    leased->ttl_ends = ttl_ends;
    leased->ask_again_at = std::min(leased->ask_again_at, ttl_ends);
  }
  if (definition.max_uses) leased->ask_again_at = {};
  co_return leased;
}

Task<Result<SeenCredential>> LeaseTable::look_at(std::string session_id, std::string credential) {
  auto holding = current_holding(session_id, credential);
  if (!holding) co_return pass(holding);
  const auto slot = (*holding)->slot;
  const Credential* defined = credential_for(session_id, credential);
  SeenCredential seen{slot->owner(), defined->source, defined->definition.ssh_user};
  auto leased = co_await slot->lease();
  if (!leased) co_return pass(leased);
  seen.value = std::move(leased->value);
  co_return seen;
}

bool LeaseTable::has_source(const LeaseOwner& owner, const Source& source) const {
  const Credential* defined = credential_for(owner.lessee.id, owner.credential);
  return defined != nullptr && defined->source.get() == &source;
}

bool LeaseTable::is_ssh_key(const std::string& session_id, const std::string& credential) const {
  const Credential* defined = credential_for(session_id, credential);
  return defined != nullptr && defined->definition.ssh_user;
}

Result<std::string> LeaseTable::signing_credential(const std::string& session_id) const {
  if (const auto session = sessions_.find(session_id); session != sessions_.end()) {
    for (const auto& [name, holding] : session->second.holdings) {
      const Credential* defined = credential_for(session_id, name);
      if (defined != nullptr && defined->definition.signs) return name;
    }
  }
  return fail("this session has no credential that `sandbox.sign` names");
}

Result<> LeaseTable::count_use(Holding& holding, const std::string& session_id,
                               const std::string& credential) {
  const CredentialDefinition& definition = credential_for(session_id, credential)->definition;
  const Allowance before = static_cast<const Allowance&>(holding);
  const bool is_stored = stores_next_use(session_id, credential);
  if (!holding.first_use) holding.first_use = services_.now();
  if (definition.max_uses) ++holding.uses;
  if (is_stored) {
    if (auto saved = sessions_.at(session_id).save(); !saved) {
      static_cast<Allowance&>(holding) = before;
      return saved;
    }
  }
  if (definition.ttl && holding.ttl_timer.size() == 0) {
    holding.ttl_timer.spawn(watch_ttl(session_id, credential));
  }
  // After the last use, this starts the revocation.
  if (definition.max_uses) std::ignore = holding_for(session_id, credential);
  return {};
}

Task<> LeaseTable::watch_ttl(std::string session_id, std::string credential) {
  const WallTime first_use = *sessions_.at(session_id).holdings.at(credential).first_use;
  while (const Credential* defined = credential_for(session_id, credential)) {
    const auto ttl = defined->definition.ttl;
    if (!ttl) co_return;
    const auto left = first_use + *ttl - services_.now();
    if (left.count() <= 0) {
      // Finding that the time is up withdraws it.
      std::ignore = holding_for(session_id, credential);
      co_return;
    }
    co_await sleep_for(std::min(left, ttl_check_interval));
  }
}

void LeaseTable::reject(const std::string& session_id, const std::string& credential,
                        std::string_view lease_id) {
  if (const auto holding = holding_for(session_id, credential)) (*holding)->slot->reject(lease_id);
}

void LeaseTable::spend(const LeaseOwner& owner, Holding& holding, const std::string& cause,
                       Error why) {
  close_slot(holding, cause, why);
  on_withdrawal_(owner, why);
  holding.spent = std::move(why.message);
}

void LeaseTable::close_slot(Holding& holding, const std::string& cause, const Error& why) {
  if (!holding.slot) return;
  holding.slot->close(cause, why);
  draining_.insert(holding.slot);
  drains_.spawn(drain(std::move(holding.slot)));
}

Task<> LeaseTable::drain(std::shared_ptr<LeaseSlot> slot) {
  std::ignore = co_await slot->drained();  // the revoker has logged any failure
  draining_.erase(slot);
}

Task<Result<>> LeaseTable::revoked(std::string session_id, std::string credential) {
  std::vector<std::shared_ptr<LeaseSlot>> slots;
  for (const auto& slot : draining_) {
    if ((session_id.empty() || slot->owner().lessee.id == session_id) &&
        (credential.empty() || slot->owner().credential == credential)) {
      slots.push_back(slot);
    }
  }
  Result<> all;
  for (const auto& slot : slots) {
    auto drained = co_await slot->drained();
    if (all) all = std::move(drained);
  }
  co_return all;
}

}  // namespace postern
