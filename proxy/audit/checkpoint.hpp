// The broker's word that a stream had a certain record, and so all before it.
#pragma once

#include <boost/describe/class.hpp>

#include "proxy/audit/record.hpp"

namespace postern {

class RecordView;

// A checkpoint stands fewer records than this after the one that it signs, so a verifier need
// remember no more hashes.
inline constexpr std::uint64_t checkpoint_reach = 65'536;

struct ChainPoint {
  std::string stream;
  std::uint64_t seq = 0;
  std::string hash = std::string(64, '0');
};
BOOST_DESCRIBE_STRUCT(ChainPoint, (), (stream, seq, hash))

struct Checkpoint {
  ChainPoint point;
  bool final = false;  // nothing follows but this checkpoint
  std::string time;    // by the broker's clock
  std::string key;
  std::string signature;

  static Checkpoint from(const RecordView& record);
  Record record() const;
  std::string signed_text() const;
};
BOOST_DESCRIBE_STRUCT(Checkpoint, (), (point, final, time, key, signature))

}  // namespace postern
