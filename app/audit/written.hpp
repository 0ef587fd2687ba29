// What a session wrote elsewhere, from the log and for a terminal.
#pragma once

#include "proxy/audit/record_view.hpp"
#include "proxy/wire/content/write_tally.hpp"

namespace postern {

// Takes a session's records in order.
class LoggedWrites {
 public:
  void take(const RecordView& record);
  // A flow whose close is not in the log counts as unconfirmed.
  std::vector<Written> entries() const;

 private:
  std::map<std::string, CarriedFlow> open_;
  WriteTally tally_;
};

// One line for each place and kind, indented.
struct WrittenLines {
  std::string known;
  std::string unread;
};

struct WrittenRoom {
  std::size_t lines;  // for each kind
  std::size_t names;  // in a line
};

WrittenLines describe_written(const std::vector<Written>& entries, WrittenRoom room);

}  // namespace postern
