#include "broker/lease_journal.hpp"

#include "proxy/core/files.hpp"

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

Result<> LeaseJournal::write(Record record) {
  if (!writer_) {
    if (auto made = make_private_directory(directory_); !made) return made;
    auto opened = AuditWriter::open(directory_);
    if (!opened) return pass(opened);
    writer_ = std::move(*opened);
  }
  writer_->add(std::move(record));
  return writer_->write();
}

}  // namespace postern
