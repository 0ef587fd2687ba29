#include "sandbox-glue/kubernetes/event_poster.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"

namespace postern::kubernetes {
namespace {

// One edit of a ConfigMap can concern every pod of every node.
constexpr std::chrono::milliseconds event_interval{100};
constexpr std::chrono::seconds event_retry_time{5};

}  // namespace

EventPoster::EventPoster(ApiClient& client, std::string node,
                         std::function<void(const Error&)> refused)
    : client_(client), node_(std::move(node)), refused_(std::move(refused)) {
  sender_.spawn(send_all());
}

void EventPoster::post(const Pod& pod, const PodEvent& event) {
  const std::string now = format_time(wall_now());
  const json::object document{{"metadata", json::object{{"name", "postern." + random_id(16)}}},
                              {"involvedObject", json::object{{"apiVersion", "v1"},
                                                              {"kind", "Pod"},
                                                              {"namespace", pod.tenant},
                                                              {"name", pod.name},
                                                              {"uid", pod.uid}}},
                              {"source", json::object{{"component", "postern"}, {"host", node_}}},
                              {"type", event.warning ? "Warning" : "Normal"},
                              {"reason", event.reason},
                              {"message", printable(event.message)},
                              {"firstTimestamp", now},
                              {"lastTimestamp", now},
                              {"count", 1}};
  forget(pod.uid);
  unsent_.push_back({pod.uid,
                     fmt::format("/api/v1/namespaces/{}/events", percent_encode(pod.tenant)),
                     write_json(document)});
  posted_.notify();
}

void EventPoster::forget(const std::string& pod_uid) {
  std::erase_if(unsent_, [&](const Letter& letter) { return letter.pod_uid == pod_uid; });
}

Task<> EventPoster::send_all() {
  while (true) {
    while (unsent_.empty()) co_await posted_;
    const Letter letter = unsent_.front();
    const bool done = co_await send(letter);
    // Unless it has been replaced or forgotten meanwhile.
    if (!unsent_.empty() && unsent_.front().body == letter.body) {
      unsent_.pop_front();
      if (!done) unsent_.push_back(letter);
    }
    const Clock::duration pause = done ? event_interval : event_retry_time;
    co_await sleep_for(pause);
  }
}

Task<bool> EventPoster::send(Letter letter) {
  auto pending = client_.request(std::move(letter.target), std::move(letter.body));
  auto response = co_await pending;
  if (!response) co_return false;
  const int status = (*response)->status();
  if (status == 401 || status == 429 || status >= 500) co_return false;
  // A conflict is with an earlier try whose reply was lost.
  const bool refused = status >= 300 && status != 409;
  if (refused && !being_refused_) {
    const auto complaint = co_await (*response)->read_complaint();
    refused_(complaint.error());
  }
  being_refused_ = refused;
  co_return true;
}

}  // namespace postern::kubernetes
