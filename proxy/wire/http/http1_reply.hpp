// Reads a reply's head and trailers as curl, browsers and Python do, and leaves them in a form that
// can be read in only one way.
#pragma once

#include "proxy/wire/http/http1_head.hpp"

namespace postern::http1 {

// The two methods that change how their replies are framed.
struct Answered {
  bool head = false;
  bool connect = false;
};

// Sets `doubtful` if another reader could see the reply end elsewhere. A refusal quotes nothing.
Verdict<> read_reply_head(Section section, Answered answered, ResponseHead& head, bool& doubtful);
void read_reply_trailers(Section section, Fields& trailers, bool& doubtful);

}  // namespace postern::http1
