// What happens to sessions, for the event stream, the hooks and the metrics.
#pragma once

#include <functional>
#include <list>

#include <boost/json/object.hpp>

#include "proxy/core/json.hpp"

namespace postern {

class SessionEvents {
 public:
  // It must not subscribe or leave while it is being told.
  using Listener = std::function<void(std::string_view event, const json::object& data)>;

  class Subscription {
   public:
    Subscription(SessionEvents& events, Listener listener)
        : events_(events),
          place_(events.listeners_.insert(events.listeners_.end(), std::move(listener))) {}
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() { events_.listeners_.erase(place_); }

   private:
    SessionEvents& events_;
    std::list<Listener>::iterator place_;
  };

  void publish(std::string_view event, const json::object& data) const {
    for (const Listener& listener : listeners_) listener(event, data);
  }

 private:
  std::list<Listener> listeners_;
};

}  // namespace postern
