// What the proxy asks of the broker for its audit streams.
#pragma once

#include "proxy/audit/checkpoint.hpp"
#include "proxy/io/channel.hpp"

namespace postern {

// Sent once its file exists, and before its first record.
struct OpenAuditStream {
  static constexpr std::string_view type = "open_audit_stream";
  using Reply = Done;
  std::string stream;
  std::string file;
  std::string replaces;  // a stream whose file was removed, and that will never be sealed
};
BOOST_DESCRIBE_STRUCT(OpenAuditStream, (), (stream, file, replaces))

// Refused unless this proxy opened the stream, and the point lies past all that were signed.
struct SignCheckpoint {
  static constexpr std::string_view type = "sign_checkpoint";
  using Reply = Checkpoint;
  ChainPoint point;
  bool final;
  bool rotated;  // since the last one, so there is a file to compress
};
BOOST_DESCRIBE_STRUCT(SignCheckpoint, (), (point, final, rotated))

// The stream's last line is on the disk.
struct SealAuditStream {
  static constexpr std::string_view type = "seal_audit_stream";
  using Reply = Done;
  ChainPoint point;
};
BOOST_DESCRIBE_STRUCT(SealAuditStream, (), (point))

}  // namespace postern
