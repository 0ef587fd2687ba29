#include "sandbox-glue/kubernetes/mirror.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::size_t list_page_objects = 500;
constexpr std::chrono::seconds list_page_time{60};
// The server ends each watch after about this long, which is how a silent one is told from a dead.
constexpr std::chrono::seconds watch_time{60};
constexpr std::chrono::seconds watch_lateness{10};
constexpr std::chrono::milliseconds first_list_pause{250};
constexpr std::chrono::milliseconds longest_list_pause{10'000};
constexpr std::chrono::seconds brief_watch_time{1};
constexpr int most_brief_watches = 3;

// From half to the whole, so that nodes don't return to the API server in step.
template <class Duration>
Duration with_jitter(Duration whole) {
  return whole - whole * static_cast<unsigned char>(random_bytes(1).front()) / 512;
}

}  // namespace

template <class Object>
Mirror<Object>::Mirror(ApiClient& client, Selection selection, std::function<void()> changed)
    : client_(client),
      target_(std::move(selection.path) +
              "?fieldSelector=" + percent_encode(selection.field_selector)),
      changed_(std::move(changed)) {
  upkeep_.spawn(keep_current());
}

template <class Object>
Task<> Mirror<Object>::keep_current() {
  auto pause = first_list_pause;
  while (true) {
    auto outcome = co_await list();
    if (outcome) {
      const auto listed_at = Clock::now();
      outcome = co_await watch_until_gone();
      if (Clock::now() - listed_at > longest_list_pause) pause = first_list_pause;
    }
    current_ = false;
    if (!outcome) failure_ = std::move(outcome.error());
    changed_();
    co_await sleep_for(with_jitter(pause));
    pause = std::min(2 * pause, longest_list_pause);
  }
}

// With no version given, no replica may answer from a cache that lags, and so bring back a pod.
template <class Object>
Task<Result<>> Mirror<Object>::list() {
  std::map<std::string, Object> listed;
  std::size_t page_objects = list_page_objects;
  std::string continuation;
  while (true) {
    auto pending = fetch_page(
        fmt::format("&limit={}&continue={}", page_objects, percent_encode(continuation)));
    auto fetched = co_await within(list_page_time, std::move(pending));
    if (!fetched) co_return fail("a list took over {} s", list_page_time.count());
    if (!*fetched) co_return pass(*fetched);
    std::optional<ListPage>& page = **fetched;
    if (!page) {
      if (page_objects == 1) co_return fail("an object is too large");
      page_objects = std::max<std::size_t>(page_objects / 8, 1);
      continue;
    }
    for (const auto& item : page->items) {
      const Object object = Object::read(item);
      listed.insert_or_assign(object.uid, object);
    }
    version_ = std::move(page->resource_version);
    continuation = std::move(page->continuation);
    if (continuation.empty()) break;
  }
  objects_ = std::move(listed);
  current_ = true;
  failure_.reset();
  last_heard_ = Clock::now();
  ++lists_;
  changed_();
  co_return {};
}

template <class Object>
Task<Result<std::optional<ListPage>>> Mirror<Object>::fetch_page(std::string query) {
  auto pending = client_.request(target_ + query);
  auto response = co_await pending;
  if (!response) co_return pass(response);
  if ((*response)->status() != 200) co_return co_await (*response)->read_complaint();
  auto body = co_await (*response)->read_whole();
  if (!body) co_return pass(body);
  if (!*body) co_return std::nullopt;
  auto page = ListPage::parse(**body);
  if (!page) co_return pass(page);
  co_return std::move(*page);
}

template <class Object>
Task<Result<>> Mirror<Object>::watch_until_gone() {
  for (int brief = 0; brief < most_brief_watches;) {
    const auto began = Clock::now();
    const auto duration = with_jitter(watch_time);
    auto next = co_await within(duration + watch_lateness, watch(duration));
    if (!next) co_return fail("the watch fell silent");
    if (!*next) co_return pass(*next);
    if (**next == Next::list) co_return {};
    brief = Clock::now() - began < brief_watch_time ? brief + 1 : 0;
  }
  co_return fail("it ends every watch at once");
}

template <class Object>
Task<Result<typename Mirror<Object>::Next>> Mirror<Object>::watch(std::chrono::seconds duration) {
  auto pending = client_.request(
      fmt::format("{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                  target_, duration.count(), percent_encode(version_)));
  auto response = co_await pending;
  if (!response) co_return pass(response);
  if ((*response)->status() == 410) co_return Next::list;
  if ((*response)->status() != 200) co_return co_await (*response)->read_complaint();
  while (true) {
    last_heard_ = Clock::now();
    const auto line = co_await (*response)->read_line();
    if (!line || !*line) co_return Next::watch;
    auto event = WatchEvent::parse(**line);
    if (!event) co_return pass(event);
    if (event->kind == WatchEvent::Kind::gone) co_return Next::list;
    apply(*event);
  }
}

template <class Object>
void Mirror<Object>::apply(const WatchEvent& event) {
  version_ = event.resource_version;
  if (event.kind == WatchEvent::Kind::bookmark) return;
  const Object object = Object::read(event.object);
  if (event.kind == WatchEvent::Kind::deleted) {
    objects_.erase(object.uid);
  } else {
    Object& kept = objects_[object.uid];
    if (kept == object) return;
    kept = object;
  }
  changed_();
}

template class Mirror<Pod>;
template class Mirror<ConfigMap>;

}  // namespace postern::kubernetes
