// The JSON of the routes that list and delete tenants.
#pragma once

#include "app/api/documents.hpp"

namespace postern::api {

struct Tenant {
  std::string name;
  std::uint64_t sessions = 0;
  std::vector<std::string> credentials;
  std::uint64_t saved_answers = 0;
  bool configured = false;  // the config's `tenants` names it
};
BOOST_DESCRIBE_STRUCT(Tenant, (), (name, sessions, credentials, saved_answers, configured))

struct EndedSession {
  std::string id;
  std::string name;
  Usage usage;
};
BOOST_DESCRIBE_STRUCT(EndedSession, (), (id, name, usage))

struct TenantDeleted {
  std::vector<EndedSession> sessions;
  std::vector<std::string> credentials;
  std::uint64_t saved_answers = 0;
};
BOOST_DESCRIBE_STRUCT(TenantDeleted, (), (sessions, credentials, saved_answers))

}  // namespace postern::api
