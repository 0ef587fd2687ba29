// The client's side of HTTP, with no sockets.
#pragma once

#include <functional>
#include <memory>

#include "exchange.hpp"

namespace postern::load {

inline constexpr std::string_view user_agent = "postern-load/1";

class Protocol {
 public:
  // Hears of each reply that was right, and how long it took. It must not call back in.
  using Done = std::function<void(Clock::duration)>;

  virtual ~Protocol() = default;
  virtual void request(Exchange exchange) = 0;
  virtual void receive(std::string_view bytes) = 0;
  // What is to be sent next. It stays the same until `sent`.
  virtual std::string_view output() = 0;
  virtual void sent(std::size_t count) = 0;
};

// The plan and the route must outlive the result.
std::unique_ptr<Protocol> speak_http1(const Plan& plan, const Route& route, Protocol::Done done);
std::unique_ptr<Protocol> speak_http2(const Plan& plan, const Route& route, Protocol::Done done);

}  // namespace postern::load
