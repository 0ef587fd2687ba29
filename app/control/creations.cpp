#include "app/control/creations.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

json::value in_one_spelling(const json::value& value) {
  if (value.is_array()) {
    json::array items;
    for (const auto& item : value.get_array()) items.push_back(in_one_spelling(item));
    return items;
  }
  if (!value.is_object()) return value;
  std::map<std::string, json::value> members;
  for (const auto& member : value.get_object()) {
    if (!member.value().is_null()) members.emplace(member.key(), in_one_spelling(member.value()));
  }
  return to_json(members);
}

}  // namespace

CreationMark mark_of_creation(std::string key, const json::value& body) {
  return {std::move(key), to_hex(sha256(write_json(in_one_spelling(body))))};
}

Creations::Claim::Claim(Creations& all, CreationMark mark, std::string tenant)
    : all_(all), mark_(std::move(mark)), tenant_(std::move(tenant)) {
  all_.claims_.push_back(this);
}

Creations::Claim::~Claim() {
  std::erase(all_.claims_, this);
  all_.released_.notify();
}

Task<> Creations::settled(const CreationMark& mark) {
  const auto is_it = [&mark](const Claim* claim) { return claim->mark_ == mark; };
  while (std::ranges::any_of(claims_, is_it)) co_await released_;
}

Creations::Made Creations::made_by(const CreationMark& mark) const {
  Made made;
  table_.visit_after("", [&](const SupervisedSession& session, const Error* failure) {
    if (session.creation == mark) made = {&session, failure};
    return made.session == nullptr;
  });
  return made;
}

bool Creations::is_key_taken(const std::string& key, const std::string& tenant) const {
  bool taken = std::ranges::any_of(claims_, [&](const Claim* claim) {
    return claim->mark_.key == key && claim->tenant_ == tenant;
  });
  table_.visit_after("", [&](const SupervisedSession& session, const Error* /*failure*/) {
    taken = taken || (session.creation && session.creation->key == key && session.tenant == tenant);
    return !taken;
  });
  return taken;
}

}  // namespace postern
