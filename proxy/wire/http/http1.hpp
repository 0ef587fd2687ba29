// HTTP/1.0 and 1.1: bytes to messages and back.
#pragma once

#include <memory>

#include "proxy/core/reason.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

struct ParseStep {
  enum class Event {
    need_more,  // nothing further until more input arrives
    head,       // `take_head` is ready
    data,       // `data` is the next piece of the body, never empty
    end,        // the message is whole, and `take_trailers` is ready
  };
  Event event = Event::need_more;
  std::size_t consumed = 0;  // with any event, `need_more` included
  std::string_view data;     // points into the input
};

// Reads one message: `head`, any number of `data`, then `end`. In a request, whatever two readers
// could frame differently is refused, with `bad_request` or `limit_exceeded`. A reply is read as
// common clients read it. Where the input is split changes only how the body is cut into pieces.
template <class Head>
class Http1Parser {
 public:
  // A reply's framing depends on the method that it answers; requests leave that empty.
  explicit Http1Parser(std::string_view answered_method = {});
  ~Http1Parser();

  // `input` is everything received and not yet consumed. It may be empty.
  Verdict<ParseStep> next(std::string_view input);
  // Call when the peer has closed and `next` needs more. Succeeds if that ends the message.
  Verdict<> finish();

  // Whether another reader could see this reply end elsewhere, so that nothing may follow it.
  bool is_doubtful() const;

  Head take_head();
  Fields take_trailers();

 private:
  class State;
  std::unique_ptr<State> state_;
};

using RequestParser = Http1Parser<RequestHead>;

// These append HTTP/1.1 to `out`. Content-Length and Transfer-Encoding are made to agree with
// `framing`, and stay as they were where they already do; under `none` a reply keeps both.
// A request goes in origin form (CONNECT: authority form), and gets a Host from `authority` if it
// has none.
void write_head(const RequestHead& head, std::string& out);
void write_head(const ResponseHead& head, std::string& out);

// A chunk is `chunk_start(size)`, the data, and `chunk_end`.
std::string chunk_start(std::size_t size);
inline constexpr std::string_view chunk_end = "\r\n";
std::string last_chunk(const Fields& trailers);

// What the first bytes of a connection look like.
enum class Opening { need_more, http1, http2, tls, socks5, other };
Opening recognise_opening(std::string_view input);

}  // namespace postern
