#include "broker/lease_table.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Letters, digits and underscores pass unchanged through headers, queries, Basic and shells.
std::string make_placeholder(std::string_view prefix) {
  return fmt::format("{}postern_placeholder_{}", prefix, random_id(32));
}

std::unexpected<Error> about(std::string_view credential, std::string_view problem) {
  return fail("credential '{}': {}", printable(credential), problem);
}

}  // namespace

void LeaseTable::Tenancy::close_slot(const std::string& credential) {
  if (const auto slot = slots.extract(credential)) slot.mapped()->close();
}

Result<> LeaseTable::define(const std::map<std::string, CredentialDefinition>& definitions) {
  std::map<std::string, Credential> defined;
  for (const auto& [name, definition] : definitions) {
    if (percent_encode(definition.placeholder_prefix) != definition.placeholder_prefix) {
      return about(name, "a placeholder's prefix may hold only letters, digits and -._~");
    }
    const auto old = credentials_.find(name);
    const bool same =
        old != credentials_.end() && old->second.definition.source == definition.source;
    auto source = same ? old->second.source : make_source(definition.source, context_);
    if (!source) return about(name, source.error().message);
    defined.emplace(name, Credential{definition, std::move(*source)});
  }
  for (const auto& [name, old] : credentials_) {
    const auto kept = defined.find(name);
    if (kept != defined.end() && kept->second.source == old.source) continue;
    for (auto& [id, session] : sessions_) session.close_slot(name);
  }
  credentials_ = std::move(defined);
  return {};
}

Result<LeaseTable::PlaceholderMap> LeaseTable::enable(const Lessee& lessee,
                                                      const std::vector<std::string>& credentials,
                                                      bool check_sources) {
  const auto known = sessions_.find(lessee.id);
  for (const auto& name : credentials) {
    const auto credential = credentials_.find(name);
    if (credential == credentials_.end()) return about(name, "the config does not define it");
    // A source that is out of order must not stand in the way of narrowing a session's policy.
    if (known != sessions_.end() && known->second.enabled.contains(name)) continue;
    if (!check_sources) continue;
    if (const auto works = credential->second.source->check(); !works) {
      return about(name, works.error().message);
    }
  }

  Tenancy& session = sessions_[lessee.id];
  session.lessee = lessee;
  const auto before = std::exchange(session.enabled, {credentials.begin(), credentials.end()});
  for (const auto& name : before) {
    if (!session.enabled.contains(name)) session.close_slot(name);
  }
  PlaceholderMap placeholders;
  for (const auto& name : session.enabled) {
    const auto fresh = make_placeholder(credentials_.at(name).definition.placeholder_prefix);
    placeholders[name] = session.placeholders.try_emplace(name, fresh).first->second;
  }
  return placeholders;
}

void LeaseTable::end(const std::string& session_id) {
  const auto session = sessions_.extract(session_id);
  if (!session) return;
  for (const auto& [name, slot] : session.mapped().slots) slot->close();
}

Result<std::shared_ptr<LeaseSlot>> LeaseTable::slot_for(const std::string& session_id,
                                                        const std::string& credential) {
  const auto session = sessions_.find(session_id);
  if (session == sessions_.end() || !session->second.enabled.contains(credential)) {
    return about(credential, "it is not enabled for this session");
  }
  const auto defined = credentials_.find(credential);
  if (defined == credentials_.end()) return about(credential, "the config no longer defines it");
  auto& slot = session->second.slots[credential];
  if (!slot) {
    slot = std::make_shared<LeaseSlot>(defined->second.source, session->second.lessee, now_);
  }
  return slot;
}

Task<Result<LeasedValue>> LeaseTable::lease(std::string session_id, std::string credential) {
  auto slot = slot_for(session_id, credential);
  if (!slot) co_return pass(slot);
  auto leased = co_await (*slot)->lease();
  if (!leased) co_return about(credential, leased.error().message);
  co_return leased;
}

void LeaseTable::reject(const std::string& session_id, const std::string& credential,
                        std::string_view lease_id) {
  if (const auto slot = slot_for(session_id, credential)) (*slot)->reject(lease_id);
}

}  // namespace postern
