#include "broker/lease_journal.hpp"

namespace postern {

Record LeaseOwner::record(std::string_view action, const std::optional<Error>& failure) const {
  Record made("credential");
  made.text("session", lessee.name)
      .text("session_id", lessee.id)
      .text("credential", credential)
      .text("source", source)
      .text("action", action)
      .text("outcome", failure ? "failed" : "ok");
  if (failure) made.text("detail", failure->message);
  return made;
}

}  // namespace postern
