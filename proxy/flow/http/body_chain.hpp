// What a body passes through on its way, in either direction.
#pragma once

#include <memory>
#include <vector>

#include "proxy/net/http/exchange.hpp"

namespace postern {

// One step, for one body. A refusal breaks the body off before anything that was not passed on.
// The head has left by then, so a filter must keep a body's stated length. A WebSocket has no body.
class BodyFilter {
 public:
  virtual ~BodyFilter() = default;

  // What may go on now, perhaps nothing. It must last until the next call, or as long as `piece`.
  virtual Verdict<std::string_view> feed(std::string_view piece) = 0;
  // Once the body has ended: what was held back. It may change the trailers.
  virtual Verdict<std::string_view> finish(Fields& /*trailers*/) { return {}; }
  // The most that the chain may take in one turn of the loop.
  virtual std::size_t piece_limit() const { return SIZE_MAX; }
};

class BodyChain {
 public:
  template <class Filter>
  void add(auto&&... arguments) {
    filters_.push_back(std::make_unique<Filter>(std::forward<decltype(arguments)>(arguments)...));
  }
  void add(std::unique_ptr<BodyFilter> filter) { filters_.push_back(std::move(filter)); }

  // Streams the body through the filters, in the order in which they were added. Gives whether it
  // has ended, which it has not if `to` took no more.
  Task<Verdict<bool>> pass_on(BodySource& from, Exchange& to);
  // After a failure: whether it was the source's, and no filter's.
  bool source_failed() const { return source_failed_; }

 private:
  Verdict<> feed(std::size_t first_filter, std::string_view piece, Exchange& to);
  Verdict<> finish(Fields trailers, Exchange& to);
  std::size_t piece_limit() const;

  std::vector<std::unique_ptr<BodyFilter>> filters_;
  bool source_failed_ = false;
};

}  // namespace postern
