#include "proxy/audit/checkpoint.hpp"

#include <fmt/core.h>

#include "proxy/audit/record_view.hpp"

namespace postern {

Checkpoint Checkpoint::from(const RecordView& record) {
  return {{record.text("stream"), record.number("signed_seq"), record.text("signed_hash")},
          record.flag("final"),
          record.text("signed_time"),
          record.text("key"),
          record.text("signature")};
}

Record Checkpoint::record() const {
  Record made("checkpoint");
  made.number("signed_seq", point.seq)
      .text("signed_hash", point.hash)
      .text("signed_time", time)
      .flag("final", final)
      .text("key", key)
      .text("signature", signature);
  return made;
}

std::string Checkpoint::signed_text() const {
  return fmt::format("postern-checkpoint 1 {} {} {} {} {}", point.stream, point.seq, point.hash,
                     time, final);
}

}  // namespace postern
