// Where replies to requests with a key have sent the client. Many clients repeat their headers
// there.
#pragma once

#include <deque>

#include "proxy/core/time.hpp"
#include "proxy/io/holdings.hpp"
#include "proxy/wire/secrets/issuing_replies.hpp"

namespace postern {

// Nothing unless the reply is a redirect. `from` is what was asked for.
std::optional<Link> redirect_of(const ResponseHead& reply, const Link& from);

class Redirects {
 public:
  void remember(const Link& target, std::vector<std::string> placeholders);
  // Those of the requests that were lately sent to this path.
  std::vector<std::string> placeholders_at(const Destination& destination, std::string_view path);

 private:
  friend class MemoryOfSession;
  static constexpr std::size_t entry_bytes = 512;  // about, with its texts
  struct Entry {
    Destination destination;
    std::string path_digest;
    std::vector<std::string> placeholders;
    Clock::time_point time;
    bool is_told = false;  // to the successor
    TableCharge charge{entry_bytes};
  };
  void add(Entry entry);

  std::deque<Entry> entries_;  // the oldest first
};

}  // namespace postern
